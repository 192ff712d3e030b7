<!-- A UR5e from primitives. Each link's frame is a Denavit-Hartenberg frame of the maker's table, turned by its joint. -->
<mujoco model="ur5e">
  <compiler angle="degree"/>
  <default>
    <!-- Armature is the geared rotor. Damping is such that a fifth of the full torque settles at 180 deg/s. -->
    <default class="large_joint">
      <joint range="-360 360" actuatorfrcrange="-150 150" armature="0.8" damping="9.55"/>
    </default>
    <default class="small_joint">
      <joint range="-360 360" actuatorfrcrange="-28 28" armature="0.15" damping="1.79"/>
    </default>
    <default class="shell">
      <geom type="cylinder" material="housing" contype="0" conaffinity="0" group="2" mass="0"/>
      <default class="cap"><geom material="cap"/></default>
      <default class="tube"><geom material="tube"/></default>
      <default class="seal"><geom material="seal"/></default>
    </default>
    <default class="hull"><geom type="capsule" group="3"/></default>
  </default>
  <asset>
    <material name="housing" rgba="0.47 0.49 0.51 1" specular="0.3" shininess="0.3"/>
    <material name="cap" rgba="0.49 0.69 0.85 1" specular="0.3" shininess="0.3"/>
    <material name="tube" rgba="0.83 0.84 0.86 1" specular="0.7" shininess="0.4"/>
    <material name="seal" rgba="0.1 0.1 0.11 1" specular="0.1"/>
  </asset>
  <worldbody>
    <body name="base">
      <geom name="base_foot" class="shell" fromto="0 0 0 0 0 0.018" size="0.0755"/>
      <geom name="base_housing" class="shell" fromto="0 0 0.018 0 0 0.092" size="0.062"/>
      <geom name="base_seal" class="seal" fromto="0 0 0.092 0 0 0.1" size="0.06"/>
      <body name="shoulder_link">
        <joint name="shoulder_pan_joint" class="large_joint"/>
        <geom class="hull" fromto="0 0 0.14 0 0 0.17" size="0.06" mass="3.761" contype="0" conaffinity="0"/>
        <geom name="shoulder_housing" class="shell" fromto="0 0 0.1 0 0 0.222" size="0.061"/>
        <geom name="shoulder_cap" class="cap" fromto="0 0 0.222 0 0 0.236" size="0.058"/>
        <geom name="shoulder_neck" class="shell" fromto="0 0 0.1625 0 -0.068 0.1625" size="0.059"/>
        <body name="upper_arm_link" pos="0 0 0.1625" euler="90 0 0">
          <joint name="shoulder_lift_joint" class="large_joint"/>
          <geom class="hull" fromto="0 0 0.138 -0.425 0 0.138" size="0.055" mass="8.058"/>
          <geom name="upper_arm_seal" class="seal" fromto="0 0 0.068 0 0 0.076" size="0.058"/>
          <geom name="upper_arm_housing" class="shell" fromto="0 0 0.076 0 0 0.198" size="0.061"/>
          <geom name="upper_arm_cap" class="cap" fromto="0 0 0.198 0 0 0.212" size="0.058"/>
          <geom name="upper_arm_collar" class="shell" fromto="0 0 0.138 -0.085 0 0.138" size="0.054"/>
          <geom name="upper_arm_tube" class="tube" fromto="-0.085 0 0.138 -0.34 0 0.138" size="0.044"/>
          <geom name="elbow_collar" class="shell" fromto="-0.34 0 0.138 -0.425 0 0.138" size="0.054"/>
          <geom name="elbow_housing" class="shell" fromto="-0.425 0 0.076 -0.425 0 0.198" size="0.061"/>
          <geom name="elbow_cap" class="cap" fromto="-0.425 0 0.198 -0.425 0 0.212" size="0.058"/>
          <body name="forearm_link" pos="-0.425 0 0">
            <joint name="elbow_joint" class="large_joint" range="-180 180"/>
            <geom class="hull" fromto="0 0 0.007 -0.3922 0 0.007" size="0.042" mass="2.846"/>
            <geom name="forearm_seal" class="seal" fromto="0 0 0.068 0 0 0.076" size="0.058"/>
            <geom name="forearm_neck" class="shell" fromto="0 0 0.007 0 0 0.068" size="0.057"/>
            <geom name="forearm_knuckle" class="shell" type="sphere" pos="0 0 0.007" size="0.057"/>
            <geom name="forearm_tube" class="tube" fromto="0 0 0.007 -0.335 0 0.007" size="0.037"/>
            <geom name="forearm_collar" class="shell" fromto="-0.335 0 0.007 -0.3922 0 0.007" size="0.039"/>
            <geom name="forearm_housing" class="shell" fromto="-0.3922 0 -0.042 -0.3922 0 0.074" size="0.04"/>
            <geom name="forearm_cap" class="cap" fromto="-0.3922 0 -0.053 -0.3922 0 -0.042" size="0.038"/>
            <body name="wrist_1_link" pos="-0.3922 0 0">
              <joint name="wrist_1_joint" class="small_joint"/>
              <geom class="hull" fromto="0 0.02 0.1333 0 -0.01 0.1333" size="0.04" mass="1.37"/>
              <geom name="wrist_1_seal" class="seal" fromto="0 0 0.074 0 0 0.08" size="0.038"/>
              <geom name="wrist_1_neck" class="shell" fromto="0 0 0.08 0 0 0.1333" size="0.0385"/>
              <geom name="wrist_1_housing" class="shell" fromto="0 0.049 0.1333 0 -0.051 0.1333" size="0.04"/>
              <geom name="wrist_1_cap" class="cap" fromto="0 0.06 0.1333 0 0.049 0.1333" size="0.038"/>
              <body name="wrist_2_link" pos="0 0 0.1333" euler="90 0 0">
                <joint name="wrist_2_joint" class="small_joint"/>
                <geom class="hull" fromto="0 -0.02 0.0997 0 0.01 0.0997" size="0.04" mass="1.3"/>
                <geom name="wrist_2_seal" class="seal" fromto="0 0 0.051 0 0 0.057" size="0.038"/>
                <geom name="wrist_2_neck" class="shell" fromto="0 0 0.057 0 0 0.0997" size="0.0385"/>
                <geom name="wrist_2_housing" class="shell" fromto="0 -0.049 0.0997 0 0.051 0.0997" size="0.04"/>
                <geom name="wrist_2_cap" class="cap" fromto="0 -0.06 0.0997 0 -0.049 0.0997" size="0.038"/>
                <body name="wrist_3_link" pos="0 0 0.0997" euler="-90 0 0">
                  <joint name="wrist_3_joint" class="small_joint"/>
                  <geom class="hull" type="sphere" pos="0 0 0.07" size="0.036" mass="0.365"/>
                  <geom name="wrist_3_seal" class="seal" fromto="0 0 0.051 0 0 0.057" size="0.038"/>
                  <geom name="wrist_3_housing" class="tube" fromto="0 0 0.057 0 0 0.093" size="0.039"/>
                  <geom name="wrist_3_flange" class="tube" fromto="0 0 0.093 0 0 0.0996" size="0.0315"/>
                  <site name="flange" pos="0 0 0.0996" group="4"/>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <keyframe>
    <key name="home" qpos="0 -2.1 -1.5 -1.1 1.5708 -1.5708"/>
  </keyframe>
</mujoco>
