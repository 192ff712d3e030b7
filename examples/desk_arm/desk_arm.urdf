<?xml version="1.0"?>
<!-- A made-up desktop arm with six joints and a parallel gripper. At the zero pose, its forearm points forwards. -->
<robot name="desk_arm">
  <material name="shell"><color rgba="0.2 0.55 0.6 1"/></material>
  <material name="motor"><color rgba="0.16 0.16 0.18 1"/></material>
  <material name="metal"><color rgba="0.8 0.81 0.83 1"/></material>

  <link name="base">
    <inertial><origin xyz="0 0 0.025"/><mass value="0.8"/><inertia ixx="0.0009" iyy="0.0009" izz="0.0014" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0 0 0.025"/><geometry><cylinder radius="0.06" length="0.05"/></geometry><material name="motor"/></visual>
    <collision><origin xyz="0 0 0.025"/><geometry><cylinder radius="0.06" length="0.05"/></geometry></collision>
  </link>
  <link name="turret">
    <inertial><origin xyz="0 0 0.04"/><mass value="0.4"/><inertia ixx="0.0004" iyy="0.0004" izz="0.0003" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0 0 0.035"/><geometry><cylinder radius="0.04" length="0.07"/></geometry><material name="shell"/></visual>
    <visual><origin xyz="0 0 0.07" rpy="1.5708 0 0"/><geometry><cylinder radius="0.033" length="0.09"/></geometry><material name="motor"/></visual>
    <collision><origin xyz="0 0 0.035"/><geometry><cylinder radius="0.04" length="0.07"/></geometry></collision>
  </link>
  <link name="upper_arm">
    <inertial><origin xyz="0 0 0.12"/><mass value="0.4"/><inertia ixx="0.002" iyy="0.002" izz="0.0001" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0 0 0.12"/><geometry><box size="0.04 0.05 0.24"/></geometry><material name="shell"/></visual>
    <visual><origin xyz="0 0 0.24" rpy="1.5708 0 0"/><geometry><cylinder radius="0.028" length="0.07"/></geometry><material name="motor"/></visual>
    <collision><origin xyz="0 0 0.12"/><geometry><box size="0.04 0.05 0.24"/></geometry></collision>
  </link>
  <link name="forearm">
    <inertial><origin xyz="0.05 0 0"/><mass value="0.2"/><inertia ixx="0.00005" iyy="0.0002" izz="0.0002" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0.05 0 0"/><geometry><box size="0.1 0.04 0.036"/></geometry><material name="shell"/></visual>
    <collision><origin xyz="0.05 0 0"/><geometry><box size="0.1 0.04 0.036"/></geometry></collision>
  </link>
  <link name="forearm_tube">
    <inertial><origin xyz="0.07 0 0"/><mass value="0.2"/><inertia ixx="0.00004" iyy="0.0003" izz="0.0003" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0.06 0 0" rpy="0 1.5708 0"/><geometry><cylinder radius="0.017" length="0.12"/></geometry><material name="metal"/></visual>
    <visual><origin xyz="0.12 0 0" rpy="1.5708 0 0"/><geometry><cylinder radius="0.022" length="0.05"/></geometry><material name="motor"/></visual>
    <collision><origin xyz="0.06 0 0" rpy="0 1.5708 0"/><geometry><cylinder radius="0.017" length="0.12"/></geometry></collision>
  </link>
  <link name="wrist">
    <inertial><origin xyz="0.025 0 0"/><mass value="0.1"/><inertia ixx="0.00002" iyy="0.00003" izz="0.00003" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0.025 0 0"/><geometry><box size="0.05 0.034 0.034"/></geometry><material name="shell"/></visual>
    <collision><origin xyz="0.025 0 0"/><geometry><box size="0.05 0.034 0.034"/></geometry></collision>
  </link>
  <link name="flange">
    <inertial><origin xyz="0.005 0 0"/><mass value="0.03"/><inertia ixx="0.000006" iyy="0.000003" izz="0.000003" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0.005 0 0" rpy="0 1.5708 0"/><geometry><cylinder radius="0.02" length="0.01"/></geometry><material name="metal"/></visual>
    <collision><origin xyz="0.005 0 0" rpy="0 1.5708 0"/><geometry><cylinder radius="0.02" length="0.01"/></geometry></collision>
  </link>
  <link name="hand">
    <inertial><origin xyz="0.02 0 0"/><mass value="0.15"/><inertia ixx="0.0001" iyy="0.00004" izz="0.0001" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0.02 0 0"/><geometry><box size="0.04 0.09 0.036"/></geometry><material name="motor"/></visual>
    <collision><origin xyz="0.02 0 0"/><geometry><box size="0.04 0.09 0.036"/></geometry></collision>
  </link>
  <link name="left_finger">
    <inertial><origin xyz="0.025 0.005 0"/><mass value="0.02"/><inertia ixx="0.000001" iyy="0.000007" izz="0.000007" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0 0 0"/><geometry><mesh filename="package://desk_arm/meshes/finger.obj" scale="0.001 0.001 0.001"/></geometry><material name="metal"/></visual>
    <collision><origin xyz="0 0 0"/><geometry><mesh filename="package://desk_arm/meshes/finger.obj" scale="0.001 0.001 0.001"/></geometry></collision>
  </link>
  <link name="right_finger">
    <inertial><origin xyz="0.025 0.005 0"/><mass value="0.02"/><inertia ixx="0.000001" iyy="0.000007" izz="0.000007" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0 0 0"/><geometry><mesh filename="package://desk_arm/meshes/finger.obj" scale="0.001 0.001 0.001"/></geometry><material name="metal"/></visual>
    <collision><origin xyz="0 0 0"/><geometry><mesh filename="package://desk_arm/meshes/finger.obj" scale="0.001 0.001 0.001"/></geometry></collision>
  </link>

  <joint name="waist" type="revolute">
    <parent link="base"/><child link="turret"/>
    <origin xyz="0 0 0.05"/><axis xyz="0 0 1"/>
    <limit lower="-2.6" upper="2.6" effort="12" velocity="3"/>
  </joint>
  <joint name="shoulder" type="revolute">
    <parent link="turret"/><child link="upper_arm"/>
    <origin xyz="0 0 0.07"/><axis xyz="0 1 0"/>
    <limit lower="-1.7" upper="1.7" effort="12" velocity="3"/>
  </joint>
  <joint name="elbow" type="revolute">
    <parent link="upper_arm"/><child link="forearm"/>
    <origin xyz="0 0 0.24"/><axis xyz="0 1 0"/>
    <limit lower="-1.6" upper="1.3" effort="8" velocity="3"/>
  </joint>
  <joint name="forearm_roll" type="revolute">
    <parent link="forearm"/><child link="forearm_tube"/>
    <origin xyz="0.1 0 0"/><axis xyz="1 0 0"/>
    <limit lower="-2.6" upper="2.6" effort="3" velocity="3"/>
  </joint>
  <joint name="wrist_pitch" type="revolute">
    <parent link="forearm_tube"/><child link="wrist"/>
    <origin xyz="0.12 0 0"/><axis xyz="0 1 0"/>
    <limit lower="-2" upper="2" effort="3" velocity="3"/>
  </joint>
  <joint name="wrist_roll" type="revolute">
    <parent link="wrist"/><child link="flange"/>
    <origin xyz="0.05 0 0"/><axis xyz="1 0 0"/>
    <limit lower="-3" upper="3" effort="2" velocity="3"/>
  </joint>
  <joint name="hand_mount" type="fixed">
    <parent link="flange"/><child link="hand"/>
    <origin xyz="0.01 0 0"/>
  </joint>
  <joint name="left_slide" type="prismatic">
    <parent link="hand"/><child link="left_finger"/>
    <origin xyz="0.04 0 0"/><axis xyz="0 1 0"/>
    <limit lower="0" upper="0.035" effort="25" velocity="0.1"/>
  </joint>
  <joint name="right_slide" type="prismatic">
    <parent link="hand"/><child link="right_finger"/>
    <origin xyz="0.04 0 0" rpy="3.14159265 0 0"/><axis xyz="0 1 0"/>
    <limit lower="0" upper="0.035" effort="25" velocity="0.1"/>
    <mimic joint="left_slide"/>
  </joint>
</robot>
