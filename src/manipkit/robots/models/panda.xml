<!-- A Franka Panda and its hand, from primitives. Each link's frame is a modified Denavit-Hartenberg frame of the maker's table.
     The limits, masses and inertias are published figures for the real robot. -->
<mujoco model="panda">
  <compiler angle="radian"/>
  <default>
    <!-- Armature is the geared rotor. Damping is such that a fifth of the full torque settles at the joint's top speed,
         which is 2.175 rad/s for the large joints and 2.61 rad/s for the small ones. -->
    <default class="large_joint">
      <joint range="-2.8973 2.8973" actuatorfrcrange="-87 87" armature="0.3" damping="8"/>
    </default>
    <default class="small_joint">
      <joint range="-2.8973 2.8973" actuatorfrcrange="-12 12" armature="0.1" damping="0.92"/>
    </default>
    <!-- Against this damping, the motor's full force closes the gap between the fingers at 125 mm/s.
         Armature stands for the geared drive, which far outweighs a 15 g finger. -->
    <default class="finger_joint">
      <joint type="slide" axis="0 1 0" range="0 0.04" armature="10" damping="560" solreflimit="0.01 1" solimplimit="0.99 0.999 0.001"/>
    </default>
    <default class="shell">
      <geom type="capsule" material="panda_shell" contype="0" conaffinity="0" group="2"/>
      <default class="trim"><geom type="cylinder" material="panda_trim"/></default>
      <default class="finger_root"><geom type="box" material="panda_finger" pos="0 0.014 0.014" size="0.0105 0.009 0.008"/></default>
      <default class="finger_shank"><geom type="box" material="panda_finger" pos="0 0.011 0.031" size="0.0085 0.005 0.014" euler="0.3 0 0"/></default>
      <default class="finger_tip"><geom type="box" material="panda_trim" pos="0 0.005 0.045" size="0.009 0.005 0.009"/></default>
    </default>
    <default class="hull"><geom type="capsule" group="3"/></default>
    <default class="hand_hull">
      <geom type="box" group="3" contype="4" conaffinity="3"/>
      <!-- One box covers the whole finger, so that a grasp has few contacts and no seam to catch on. -->
      <default class="finger_pad">
        <geom pos="0 0.006 0.027" size="0.009 0.006 0.027" condim="4" friction="1 0.008" solref="0.01 1" solimp="0.95 0.99 0.001"/>
      </default>
    </default>
  </default>
  <asset>
    <material name="panda_shell" rgba="0.95 0.95 0.96 1" specular="0.3" shininess="0.4"/>
    <material name="panda_trim" rgba="0.2 0.2 0.21 1" specular="0.1"/>
    <material name="panda_finger" rgba="0.8 0.81 0.83 1" specular="0.5" shininess="0.4"/>
  </asset>
  <worldbody>
    <body name="link0">
      <inertial mass="0.629769" pos="-0.041018 -0.00014 0.049974" fullinertia="0.00315 0.00388 0.004285 8.2904e-7 0.00015 8.2299e-6"/>
      <geom name="base_plate" class="shell" type="cylinder" fromto="-0.068 0 0 -0.068 0 0.012" size="0.086"/>
      <geom name="base_skirt" class="shell" type="cylinder" fromto="0 0 0 0 0 0.06" size="0.068"/>
      <geom name="base_shoulder" class="shell" type="ellipsoid" pos="0 0 0.06" size="0.068 0.068 0.06"/>
      <geom name="base_column" class="shell" type="cylinder" fromto="0 0 0.06 0 0 0.139" size="0.056"/>
      <geom name="base_housing" class="shell" type="box" pos="-0.063 0 0.033" size="0.063 0.06 0.033"/>
      <geom name="base_slope" class="shell" type="box" pos="-0.0651 0 0.0688" size="0.056 0.0595 0.024" euler="0 -0.45 0"/>
      <geom name="base_socket" class="trim" fromto="-0.05 -0.066 0.042 -0.05 0.066 0.042" size="0.011"/>
      <geom name="base_ring" class="trim" fromto="0 0 0.139 0 0 0.143" size="0.0563"/>
      <body name="link1" pos="0 0 0.333">
        <inertial mass="4.970684" pos="0.003875 0.002081 -0.04762" fullinertia="0.70337 0.70661 0.009117 -0.000139 0.006772 0.019169"/>
        <joint name="joint1" class="large_joint"/>
        <!-- A column lies along one joint's axis and a drum along the next one's. The slanted neck between them leaves room for the next link. -->
        <geom name="link1_column" class="shell" fromto="0 0 -0.19 0 0 -0.125" size="0.055"/>
        <geom name="link1_neck" class="shell" fromto="0 -0.004 -0.125 0 -0.074 -0.004" size="0.05"/>
        <geom name="link1_drum" class="shell" type="cylinder" fromto="0 -0.002 0 0 -0.078 0" size="0.055"/>
        <geom name="link1_dome" class="shell" type="sphere" pos="0 -0.076 0" size="0.055"/>
        <body name="link2" quat="1 -1 0 0">
          <inertial mass="0.646926" pos="-0.003141 -0.02872 0.003495" fullinertia="0.007962 0.02811 0.025995 -0.003925 0.010254 0.000704"/>
          <joint name="joint2" class="large_joint" range="-1.7628 1.7628"/>
          <geom class="hull" fromto="0 0 -0.07 0 0 0.07" size="0.058"/>
          <geom class="hull" fromto="0 -0.06 0.01 0 -0.2 0" size="0.056"/>
          <geom name="shoulder_ring" class="trim" fromto="0 0 -0.002 0 0 0.002" size="0.0545"/>
          <geom name="link2_drum" class="shell" type="cylinder" fromto="0 0 0.002 0 0 0.078" size="0.055"/>
          <geom name="link2_dome" class="shell" type="sphere" pos="0 0 0.076" size="0.055"/>
          <geom name="link2_neck" class="shell" fromto="0 -0.004 0.074 0 -0.125 0.004" size="0.05"/>
          <geom name="link2_column" class="shell" fromto="0 -0.125 0 0 -0.195 0" size="0.055"/>
          <geom name="upper_arm_ring" class="trim" fromto="0 -0.192 0 0 -0.196 0" size="0.0556"/>
          <body name="link3" pos="0 -0.316 0" quat="1 1 0 0">
            <inertial mass="3.228604" pos="0.027518 0.039252 -0.066502" fullinertia="0.037242 0.036155 0.01083 -0.004761 -0.011396 -0.012805"/>
            <joint name="joint3" class="large_joint"/>
            <geom class="hull" fromto="0 0 -0.09 0.0825 0.055 0" size="0.055"/>
            <geom name="link3_column" class="shell" type="ellipsoid" pos="0 0 -0.11" size="0.0545 0.0545 0.1"/>
            <geom name="link3_neck" class="shell" fromto="0.008 0.002 -0.085 0.076 0.03 -0.006" size="0.044"/>
            <geom name="link3_drum" class="shell" type="cylinder" fromto="0.0825 0.001 0 0.0825 0.066 0" size="0.055"/>
            <geom name="link3_bumper" class="trim" type="ellipsoid" pos="0.0825 0.066 0" size="0.056 0.042 0.056"/>
            <geom name="link3_cap" class="shell" type="ellipsoid" pos="0.0825 0.092 0" size="0.038 0.02 0.038"/>
            <body name="link4" pos="0.0825 0 0" quat="1 1 0 0">
              <inertial mass="3.587895" pos="-0.05317 0.104419 0.027454" fullinertia="0.025853 0.019552 0.028323 0.007796 -0.001332 0.008641"/>
              <joint name="joint4" class="large_joint" range="-3.0718 -0.0698"/>
              <geom class="hull" fromto="0 0 0.055 -0.0825 0.09 0" size="0.055"/>
              <geom name="link4_drum" class="shell" type="cylinder" fromto="0 0 -0.001 0 0 0.066" size="0.055"/>
              <geom name="link4_bumper" class="trim" type="ellipsoid" pos="0 0 0.066" size="0.056 0.056 0.042"/>
              <geom name="link4_cap" class="shell" type="ellipsoid" pos="0 0 0.092" size="0.038 0.038 0.02"/>
              <geom name="link4_neck" class="shell" fromto="-0.006 0.006 0.03 -0.0745 0.085 0.002" size="0.044"/>
              <geom name="link4_column" class="shell" type="ellipsoid" pos="-0.0825 0.1 0" size="0.0545 0.088 0.0545"/>
              <geom name="forearm_ring" class="trim" fromto="-0.0825 0.122 0 -0.0825 0.126 0" size="0.0556"/>
              <body name="link5" pos="-0.0825 0.384 0" quat="1 -1 0 0">
                <inertial mass="1.225946" pos="-0.011953 0.041065 -0.038437" fullinertia="0.035549 0.029474 0.008627 -0.002117 -0.004037 0.000229"/>
                <joint name="joint5" class="small_joint"/>
                <geom class="hull" fromto="0 0 -0.26 0 0.015 -0.215" size="0.055"/>
                <geom class="hull" fromto="0 0.06 -0.17 0 0.09 0" size="0.035"/>
                <geom name="link5_column" class="shell" fromto="0 0 -0.26 0 0 -0.228" size="0.055"/>
                <geom name="link5_neck" class="shell" type="ellipsoid" pos="0 0.032 -0.195" size="0.046 0.044 0.082" euler="-0.7 0 0"/>
                <!-- Three capsules, each a little further out, make the white spar and its dark-rimmed cover. -->
                <geom name="link5_spar" class="shell" fromto="0 0.071 -0.17 0 0.092 -0.02" size="0.027"/>
                <geom name="link5_bumper" class="trim" type="capsule" fromto="0 0.076 -0.182 0 0.098 -0.02" size="0.027"/>
                <geom name="link5_stripe" class="shell" fromto="0 0.0915 -0.168 0 0.1115 -0.02" size="0.017"/>
                <geom name="link5_drum" class="shell" type="cylinder" fromto="0 0.016 0 0 0.088 0" size="0.047"/>
                <geom name="wrist_bumper" class="trim" type="ellipsoid" pos="0 0.09 0" size="0.051 0.034 0.051"/>
                <geom name="wrist_cap" class="shell" type="ellipsoid" pos="0 0.111 0" size="0.035 0.019 0.035"/>
                <body name="link6" quat="1 1 0 0">
                  <inertial mass="1.666555" pos="0.060149 -0.014117 -0.010517" fullinertia="0.001964 0.004354 0.005433 0.000109 -0.001158 0.000341"/>
                  <joint name="joint6" class="small_joint" range="-0.0175 3.7525"/>
                  <geom class="hull" fromto="0 0 -0.03 0 0 0.01" size="0.048"/>
                  <geom class="hull" fromto="0.088 0.035 0 0.088 -0.03 0" size="0.045"/>
                  <geom name="link6_drum" class="shell" type="cylinder" fromto="0 0 -0.016 0 0 0.032" size="0.046"/>
                  <geom name="link6_bumper" class="trim" type="ellipsoid" pos="0.006 0 0.032" size="0.056 0.048 0.021"/>
                  <geom name="link6_cap" class="shell" type="ellipsoid" pos="0.008 0 0.044" size="0.036 0.026 0.012"/>
                  <geom name="link6_neck" class="shell" fromto="0.012 0.008 0 0.082 0.038 0" size="0.036"/>
                  <geom name="link6_column" class="shell" type="cylinder" fromto="0.088 -0.05 0 0.088 0.06 0" size="0.043"/>
                  <geom name="link6_crown" class="shell" type="ellipsoid" pos="0.088 0.06 0" size="0.043 0.018 0.043"/>
                  <geom name="link6_keypad" class="trim" type="ellipsoid" pos="0.088 0.072 0" size="0.034 0.009 0.034"/>
                  <body name="link7" pos="0.088 0 0" quat="1 1 0 0">
                    <inertial mass="0.735522" pos="0.010517 -0.004252 0.061597" fullinertia="0.012516 0.010027 0.004815 -0.000428 -0.001196 -0.000741"/>
                    <joint name="joint7" class="small_joint"/>
                    <geom class="hull" type="sphere" pos="0 0 0.075" size="0.044"/>
                    <geom class="hull" fromto="0.03 0.03 0.08 0.055 0.055 0.08" size="0.022"/>
                    <geom name="wrist_ring" class="trim" fromto="0 0 0.05 0 0 0.055" size="0.0425"/>
                    <geom name="link7_collar" class="shell" type="cylinder" fromto="0 0 0.055 0 0 0.098" size="0.044"/>
                    <geom name="link7_grip" class="shell" type="box" pos="0.036 0.036 0.081" size="0.03 0.026 0.013" euler="0 0 0.7854"/>
                    <geom name="link7_button" class="trim" type="box" pos="0.044 0.044 0.081" size="0.012 0.027 0.008" euler="0 0 0.7854"/>
                    <geom name="flange" class="trim" fromto="0 0 0.098 0 0 0.107" size="0.0315"/>
                    <!-- The hand sits on the flange, turned by -45 degrees. -->
                    <body name="hand" pos="0 0 0.107" euler="0 0 -0.7853981634">
                      <inertial mass="0.73" pos="-0.01 0 0.03" diaginertia="0.001 0.0025 0.0017"/>
                      <site name="tip" pos="0 0 0.1034" group="4"/>
                      <geom name="palm" class="hand_hull" pos="0 0 0.035" size="0.026 0.1 0.031"/>
                      <geom name="hand_back" class="shell" fromto="0 -0.076 0.024 0 0.076 0.024" size="0.024"/>
                      <geom name="hand_housing" class="shell" type="box" pos="0 0 0.043" size="0.024 0.076 0.019"/>
                      <geom name="hand_left_end" class="shell" type="cylinder" fromto="0 0.076 0.024 0 0.076 0.062" size="0.024"/>
                      <geom name="hand_right_end" class="shell" type="cylinder" fromto="0 -0.076 0.024 0 -0.076 0.062" size="0.024"/>
                      <geom name="hand_rail" class="trim" type="box" pos="0 0 0.063" size="0.015 0.088 0.003"/>
                      <body name="left_finger" pos="0 0 0.0584">
                        <inertial mass="0.015" pos="0 0 0" diaginertia="2.375e-6 2.375e-6 7.5e-7"/>
                        <joint name="finger_joint1" class="finger_joint"/>
                        <geom name="left_pad" class="finger_pad"/>
                        <geom name="left_finger_root" class="finger_root"/>
                        <geom name="left_finger_shank" class="finger_shank"/>
                        <geom name="left_finger_tip" class="finger_tip"/>
                      </body>
                      <body name="right_finger" pos="0 0 0.0584" quat="0 0 0 1">
                        <inertial mass="0.015" pos="0 0 0" diaginertia="2.375e-6 2.375e-6 7.5e-7"/>
                        <joint name="finger_joint2" class="finger_joint"/>
                        <geom name="right_pad" class="finger_pad"/>
                        <geom name="right_finger_root" class="finger_root"/>
                        <geom name="right_finger_shank" class="finger_shank"/>
                        <geom name="right_finger_tip" class="finger_tip"/>
                      </body>
                    </body>
                  </body>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <equality>
    <joint joint1="finger_joint1" joint2="finger_joint2" solref="0.01 1" solimp="0.99 0.999 0.001"/>
  </equality>
  <tendon>
    <!-- The tendon's length is the mean of the two slides, so the control is each finger's distance from the middle. -->
    <fixed name="fingers"><joint joint="finger_joint1" coef="0.5"/><joint joint="finger_joint2" coef="0.5"/></fixed>
  </tendon>
  <actuator>
    <!-- 70 N is 35 N on each pad. The gain is high enough to reach that force on an object 8 mm wide. -->
    <position name="fingers" tendon="fingers" kp="25000" ctrlrange="0 0.04" forcerange="-70 70"/>
  </actuator>
  <keyframe>
    <key name="home" qpos="0 -0.785398 0 -2.356194 0 1.570796 0.785398 0.04 0.04" ctrl="0.04"/>
  </keyframe>
</mujoco>
