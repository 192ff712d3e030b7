<!-- An SO-101 follower arm from primitives. The origin, the joints and the inertias follow the maker's figures, and the shapes are our own.
     At the zero pose, the upper arm points up and the lower arm forwards, and each link's axes up to the wrist are those of the base. -->
<mujoco model="so101">
  <compiler angle="degree"/>
  <default>
    <!-- Every joint has the same servo. Armature is its geared rotor, and the torque limit is its stall torque at 12 V. -->
    <default class="sts3215">
      <joint damping="0.6" frictionloss="0.106" armature="0.028" actuatorfrcrange="-2.9 2.9"/>
    </default>
    <default class="so101_print">
      <geom type="box" material="so101_plastic" contype="0" conaffinity="0" group="2" mass="0"/>
      <default class="so101_shape"><geom type="mesh"/></default>
      <default class="so101_servo"><geom material="so101_servo"/></default>
      <default class="so101_board"><geom material="so101_board"/></default>
      <default class="so101_horn"><geom type="cylinder" size="0.01" material="so101_metal"/></default>
      <default class="so101_screw"><geom type="cylinder" size="0.002" material="so101_servo"/></default>
    </default>
    <default class="so101_hull">
      <geom type="box" group="3" mass="0"/>
      <!-- The gripper's hulls touch the arm and the scene, but not each other, so the joint's limit is what stops the empty jaws. -->
      <default class="so101_jaw">
        <geom contype="4" conaffinity="3"/>
        <default class="so101_pad"><geom condim="4" friction="1 0.008" solref="0.01 1" solimp="0.95 0.99 0.001"/></default>
      </default>
    </default>
  </default>
  <asset>
    <material name="so101_plastic" rgba="1 0.79 0.12 1" specular="0.15" shininess="0.2"/>
    <material name="so101_servo" rgba="0.1 0.1 0.11 1" specular="0.3" shininess="0.3"/>
    <material name="so101_metal" rgba="0.62 0.63 0.66 1" specular="0.7" shininess="0.4"/>
    <material name="so101_board" rgba="0.08 0.2 0.45 1" specular="0.3" shininess="0.3"/>
    <!-- Each tapered part is the convex hull of a few cross-sections. A line holds one cross-section, in millimetres. -->
    <mesh name="so101_wing" scale="0.001 0.001 0.001"
          vertex="-22 10 -8.7  36 10 -8.7  65 23 -8.7  65 31 -8.7  19 56 -8.7  -22 41 -8.7
                  -22 10 8.7  36 10 8.7  65 23 8.7  65 31 8.7  19 56 8.7  -22 41 8.7"/>
    <mesh name="so101_base_collar" scale="0.001 0.001 0.001"
          vertex="4 -22.5 36  4 22.5 36  4 22.5 56  4 -22.5 56
                  53 -15 36  53 15 36  53 15 56  53 -15 56"/>
    <mesh name="so101_shoulder_spine" scale="0.001 0.001 0.001"
          vertex="22 -19 10  47 -19 10  47 -19 -34  37 -19 -46  22 -19 -46
                  22 19 10  47 19 10  47 19 -34  37 19 -46  22 19 -46"/>
    <mesh name="so101_fork_side" scale="0.001 0.001 0.001"
          vertex="22 18.4 -12  50 5 -12  96 8 -12  96 25 -12  48 30.5 -12  22 30.5 -12
                  22 18.4 12  50 5 12  96 8 12  96 25 12  48 30.5 12  22 30.5 12"/>
    <mesh name="so101_wrist_housing" scale="0.001 0.001 0.001"
          vertex="23 -27 -12  36 -27 -12  49 -17 -14  62 12 -15  62 35 -15  23 35 -15  23 0 -15
                  23 -27 12  36 -27 12  49 -17 14  62 12 15  62 35 15  23 35 15  23 0 15"/>
    <mesh name="so101_servo_cradle" scale="0.001 0.001 0.001"
          vertex="5 -16 -35  5 16 -35  5 24 -18  5 -24 -18  5 24 4  5 -24 4
                  37 -16 -35  37 16 -35  37 24 -18  37 -24 -18  37 24 -5  37 -24 -5"/>
    <mesh name="so101_fixed_jaw_root" scale="0.001 0.001 0.001"
          vertex="37 -11 -35  37 11 -35  37 14 -13  37 -14 -13
                  44 -9 -35  44 9 -35  44 12 -13  44 -12 -13
                  66 -6.5 -27  66 6.5 -27  66 8.7 -13  66 -8.7 -13"/>
    <mesh name="so101_fixed_jaw_tip" scale="0.001 0.001 0.001"
          vertex="66 -6.5 -27  66 6.5 -27  66 8.7 -10.5  66 -8.7 -10.5
                  96 -4.5 -16  96 4.5 -16  96 6 -7.9  96 -6 -7.9
                  104.4 -2 -12.5  104.4 2 -12.5  104.4 3 -7.9  104.4 -3 -7.9"/>
    <mesh name="so101_moving_jaw_root" scale="0.001 0.001 0.001"
          vertex="20 -10.5 -8.5  20 10.5 -8.5  20 8.5 8  20 -8.5 8
                  42 -8.8 -8.5  42 8.8 -8.5  42 7 5.5  42 -7 5.5"/>
    <mesh name="so101_moving_jaw_tip" scale="0.001 0.001 0.001"
          vertex="42 -8.8 -9.6  42 8.8 -9.6  42 7 5.5  42 -7 5.5
                  60 -7.5 -11  60 7.5 -11  60 6 3.7  60 -6 3.7
                  74 -5.6 -12.1  74 5.6 -12.1  74 4.5 -3.5  74 -4.5 -3.5
                  82 -2.5 -12.7  82 2.5 -12.7  82 2 -8  82 -2 -8"/>
  </asset>
  <worldbody>
    <body name="base">
      <inertial pos="0.01372 -0.00005 0.03348" mass="0.147" fullinertia="0.0001147 0.0001361 0.0001304 -4.6e-7 4.97e-6 1e-7"/>
      <geom name="base_hull" class="so101_hull" pos="0.011 0 0.035" size="0.042 0.025 0.035"/>
      <geom name="base_left_wing" class="so101_shape" mesh="so101_wing" pos="0 0 0.0063"/>
      <geom name="base_right_wing" class="so101_shape" mesh="so101_wing" pos="0 0 0.0063" euler="180 0 0"/>
      <geom name="base_left_bolt" class="so101_screw" fromto="0.056 0.0275 0.014 0.056 0.0275 0.0155" size="0.004"/>
      <geom name="base_right_bolt" class="so101_screw" fromto="0.056 -0.0275 0.014 0.056 -0.0275 0.0155" size="0.004"/>
      <geom name="base_tower" class="so101_print" pos="-0.0045 0 0.0335" size="0.0185 0.022 0.0335"/>
      <geom name="base_cap" class="so101_print" type="cylinder" fromto="0.005 0 0.0565 0.005 0 0.0695" size="0.018"/>
      <geom name="base_collar" class="so101_shape" mesh="so101_base_collar"/>
      <geom name="board_plate" class="so101_print" pos="-0.027 0 0.0475" size="0.004 0.0255 0.021"/>
      <geom name="board" class="so101_board" pos="-0.032 0 0.0475" size="0.001 0.021 0.0165"/>
      <geom name="board_sockets" class="so101_servo" pos="-0.0355 0 0.0585" size="0.0025 0.015 0.0045"/>
      <geom name="shoulder_pan_servo" class="so101_servo" pos="0.0263 0 0.04425" size="0.0227 0.0124 0.01625"/>
      <geom name="shoulder_pan_horn" class="so101_horn" fromto="0.0388 0 0.026 0.0388 0 0.0625"/>
      <body name="shoulder" pos="0.0388353 0 0.0624">
        <joint name="shoulder_pan" class="sts3215" axis="0 0 -1" range="-112 112"/>
        <inertial pos="0.03076 -0.00002 0.02527" mass="0.100006" fullinertia="8.376e-5 8.104e-5 2.398e-5 -8e-8 -1.16e-6 -1.5e-7"/>
        <geom name="shoulder_top_hub" class="so101_print" type="cylinder" fromto="0 0 0 0 0 0.01" size="0.012"/>
        <geom name="shoulder_top_prong" class="so101_print" pos="0.011 0 0.005" size="0.011 0.012 0.005"/>
        <geom name="shoulder_bottom_hub" class="so101_print" type="cylinder" fromto="0 0 -0.046 0 0 -0.0364" size="0.012"/>
        <geom name="shoulder_bottom_prong" class="so101_print" pos="0.011 0 -0.0412" size="0.011 0.012 0.0048"/>
        <geom name="shoulder_spine" class="so101_shape" mesh="so101_shoulder_spine"/>
        <geom name="shoulder_sleeve" class="so101_print" pos="0.0325 0 0.024" size="0.018 0.026 0.014"/>
        <geom name="shoulder_lift_servo" class="so101_servo" pos="0.0304 0 0.0417" size="0.0124 0.016 0.0227"/>
        <geom name="shoulder_lift_horn" class="so101_horn" fromto="0.0304 -0.0184 0.0542 0.0304 0.0184 0.0542"/>
        <body name="upper_arm" pos="0.0303992 0 0.0542">
          <!-- The maker anchors the pitch joints on the horn, beside the mid-plane that the link frames lie in. -->
          <joint name="shoulder_lift" class="sts3215" pos="0 -0.0182778 0" axis="0 1 0" range="-105 105"/>
          <inertial pos="0.00838 0.00013 0.08985" mass="0.103" fullinertia="0.0001473 0.0001425 4.08e-5 -1e-8 -1.978e-5 4e-8"/>
          <!-- This hull is as thin as the link, so that it clears the base when the arm is folded. -->
          <geom name="upper_arm_hull" class="so101_hull" type="capsule" fromto="0 0 0.002 0 0 0.116" size="0.014"/>
          <geom name="upper_arm_left_hub" class="so101_print" type="cylinder" fromto="0 0.0184 0 0 0.0305 0" size="0.012"/>
          <geom name="upper_arm_left_prong" class="so101_print" pos="0 0.02445 0.011" size="0.012 0.00605 0.011"/>
          <geom name="upper_arm_left_side" class="so101_shape" mesh="so101_fork_side" xyaxes="0 0 1 0 1 0"/>
          <geom name="upper_arm_right_hub" class="so101_print" type="cylinder" fromto="0 -0.0184 0 0 -0.0305 0" size="0.012"/>
          <geom name="upper_arm_right_prong" class="so101_print" pos="0 -0.02445 0.011" size="0.012 0.00605 0.011"/>
          <geom name="upper_arm_right_side" class="so101_shape" mesh="so101_fork_side" xyaxes="0 0 1 0 -1 0"/>
          <geom name="upper_arm_web" class="so101_print" pos="0 0 0.0635" size="0.0118 0.009 0.0135"/>
          <geom name="upper_arm_head" class="so101_print" pos="0 0 0.113" size="0.012 0.025 0.017"/>
          <!-- Each screw runs through the servo, so that one geom shows a head on both sides of the fork. -->
          <geom name="upper_arm_screw_1" class="so101_screw" fromto="0.005 -0.031 0.005 0.005 0.031 0.005"/>
          <geom name="upper_arm_screw_2" class="so101_screw" fromto="0.005 -0.031 -0.005 0.005 0.031 -0.005"/>
          <geom name="upper_arm_screw_3" class="so101_screw" fromto="-0.005 -0.031 -0.005 -0.005 0.031 -0.005"/>
          <geom name="upper_arm_screw_4" class="so101_screw" fromto="-0.005 -0.031 0.005 -0.005 0.031 0.005"/>
          <geom name="elbow_flex_servo" class="so101_servo" pos="0.0155 0 0.1126" size="0.0227 0.016 0.0124"/>
          <geom name="elbow_flex_horn" class="so101_horn" fromto="0.028 -0.0184 0.1126 0.028 0.0184 0.1126"/>
          <body name="lower_arm" pos="0.028 0 0.11257">
            <joint name="elbow_flex" class="sts3215" pos="0 -0.0182778 0" axis="0 1 0" range="-99 99"/>
            <inertial pos="0.09807 0.00001 0.00324" mass="0.104" fullinertia="2.874e-5 0.0001453 0.0001598 -1.26e-6 -7.41e-6 -5e-8"/>
            <geom name="lower_arm_hull" class="so101_hull" type="capsule" fromto="0.008 0 0 0.125 0 0.004" size="0.02"/>
            <geom name="lower_arm_left_hub" class="so101_print" type="cylinder" fromto="0 0.0184 0 0 0.0305 0" size="0.012"/>
            <geom name="lower_arm_left_prong" class="so101_print" pos="0.011 0.02445 0" size="0.011 0.00605 0.012"/>
            <geom name="lower_arm_left_side" class="so101_shape" mesh="so101_fork_side"/>
            <geom name="lower_arm_right_hub" class="so101_print" type="cylinder" fromto="0 -0.0184 0 0 -0.0305 0" size="0.012"/>
            <geom name="lower_arm_right_prong" class="so101_print" pos="0.011 -0.02445 0" size="0.011 0.00605 0.012"/>
            <geom name="lower_arm_right_side" class="so101_shape" mesh="so101_fork_side" euler="180 0 0"/>
            <geom name="lower_arm_web" class="so101_print" pos="0.059 0 0" size="0.009 0.009 0.0118"/>
            <geom name="lower_arm_sleeve" class="so101_print" pos="0.105 0 0.003" size="0.014 0.0265 0.018"/>
            <geom name="lower_arm_screw_1" class="so101_screw" fromto="0.005 -0.031 0.005 0.005 0.031 0.005"/>
            <geom name="lower_arm_screw_2" class="so101_screw" fromto="0.005 -0.031 -0.005 0.005 0.031 -0.005"/>
            <geom name="lower_arm_screw_3" class="so101_screw" fromto="-0.005 -0.031 -0.005 -0.005 0.031 -0.005"/>
            <geom name="lower_arm_screw_4" class="so101_screw" fromto="-0.005 -0.031 0.005 -0.005 0.031 0.005"/>
            <geom name="wrist_flex_servo" class="so101_servo" pos="0.1224 0 0.0052" size="0.0227 0.016 0.0124"/>
            <geom name="wrist_flex_horn" class="so101_horn" fromto="0.1349 -0.0184 0.0052 0.1349 0.0184 0.0052"/>
            <body name="wrist" pos="0.1349 0 0.0052">
              <joint name="wrist_flex" class="sts3215" pos="0 -0.0182778 0" axis="0 1 0" range="-102 102"/>
              <inertial pos="0.03861 0.00984 0.0001" mass="0.079" fullinertia="2.539e-5 2.1e-5 3.683e-5 -3.64e-6 2e-8 5e-8"/>
              <geom name="wrist_hull" class="so101_hull" pos="0.026 0.004 0" size="0.036 0.031 0.015"/>
              <geom name="wrist_left_hub" class="so101_print" type="cylinder" fromto="0 0.0184 0 0 0.027 0" size="0.012"/>
              <geom name="wrist_left_prong" class="so101_print" pos="0.0115 0.0227 0" size="0.0115 0.0043 0.012"/>
              <geom name="wrist_right_hub" class="so101_print" type="cylinder" fromto="0 -0.0184 0 0 -0.027 0" size="0.012"/>
              <geom name="wrist_right_prong" class="so101_print" pos="0.0115 -0.0227 0" size="0.0115 0.0043 0.012"/>
              <geom name="wrist_housing" class="so101_shape" mesh="so101_wrist_housing"/>
              <geom name="wrist_screw_1" class="so101_screw" fromto="0.005 -0.0275 0.005 0.005 0.0275 0.005"/>
              <geom name="wrist_screw_2" class="so101_screw" fromto="0.005 -0.0275 -0.005 0.005 0.0275 -0.005"/>
              <geom name="wrist_screw_3" class="so101_screw" fromto="-0.005 -0.0275 -0.005 -0.005 0.0275 -0.005"/>
              <geom name="wrist_screw_4" class="so101_screw" fromto="-0.005 -0.0275 0.005 -0.005 0.0275 0.005"/>
              <geom name="wrist_roll_servo" class="so101_servo" pos="0.0405 0.01245 0" size="0.018 0.02285 0.0124"/>
              <!-- In the maker's calibration, the gripper is rolled by 2.8 degrees when its joint reads zero. -->
              <body name="gripper" pos="0.0611 -0.0001778 0" euler="2.78913 0 0">
                <joint name="wrist_roll" class="sts3215" axis="-1 0 0" range="-168 168"/>
                <inertial pos="0.02519 0.00025 0.00021" mass="0.087" fullinertia="3.451e-5 4.337e-5 2.751e-5 5e-8 5.74e-6 -3.4e-7"/>
                <!-- The TCP lies on the fixed jaw's face. Its z axis points along the jaws, and its y axis towards the moving jaw. -->
                <site name="tip" pos="0.0981274 -0.0002181 -0.0079" xyaxes="0 1 0 0 0 1" group="4"/>
                <geom name="palm" class="so101_jaw" pos="0.021 0 -0.002" size="0.016 0.024 0.032"/>
                <geom name="fixed_root" class="so101_jaw" pos="0.0545 0 -0.0215" size="0.0185 0.01 0.007" euler="0 -10 0"/>
                <!-- The real face steps back by 4 mm over the pad's length. The pad lies in the plane of the step at the tip. -->
                <geom name="fixed_pad" class="so101_pad" pos="0.0844 -0.0002 -0.0114" size="0.02 0.006 0.0035"/>
                <geom name="gripper_hub" class="so101_print" type="cylinder" fromto="-0.003 0 0 0.005 0 0" size="0.012"/>
                <geom name="gripper_plate" class="so101_print" pos="0.0079 0 0.006" size="0.0031 0.0238 0.024"/>
                <geom name="gripper_cradle" class="so101_shape" mesh="so101_servo_cradle"/>
                <geom name="fixed_jaw_root" class="so101_shape" mesh="so101_fixed_jaw_root"/>
                <geom name="fixed_jaw_tip" class="so101_shape" mesh="so101_fixed_jaw_tip"/>
                <geom name="gripper_servo" class="so101_servo" pos="0.0234 0 0.0077" size="0.0124 0.016 0.0227"/>
                <geom name="gripper_horn" class="so101_horn" fromto="0.0234 -0.018 0.0202 0.0234 0.018 0.0202" size="0.0095"/>
                <!-- The wrist camera's eye is at (0.045, 0.055, 0). The lens ends just behind it, so that nothing blocks its view. -->
                <geom name="camera_bracket" class="so101_print" pos="0.015 0.037 0" size="0.0165 0.0025 0.01" euler="0 0 65"/>
                <geom name="camera_plate" class="so101_print" pos="0.0298 0.0647 0" size="0.002 0.0175 0.0175" euler="0 0 -32.7"/>
                <geom name="camera_board" class="so101_servo" pos="0.0328 0.0628 0" size="0.0015 0.016 0.016" euler="0 0 -32.7"/>
                <geom name="camera_lens" class="so101_servo" type="cylinder" fromto="0.0341 0.062 0 0.0433 0.0561 0" size="0.007"/>
                <body name="moving_jaw" pos="0.0234 0 0.0202">
                  <!-- LeRobot halves this servo's torque, so that it does not burn out while it holds an object. -->
                  <joint name="gripper" class="sts3215" pos="0 0.0188 0" axis="0 -1 0" range="-10 100" actuatorfrcrange="-1.45 1.45"/>
                  <inertial pos="0.03002 -0.00048 -0.00157" mass="0.012" fullinertia="1.89e-6 5.29e-6 6.61e-6 -1.1e-7 3.2e-7 1e-8"/>
                  <geom name="moving_root" class="so101_jaw" pos="0.033 0 -0.001" size="0.022 0.009 0.007"/>
                  <!-- This pad leans along the real face's steps, so that the pads are parallel when they are 22 mm apart. -->
                  <geom name="moving_pad" class="so101_pad" pos="0.0623 -0.0001 -0.0077" size="0.02 0.006 0.0035" euler="0 4.5 0"/>
                  <geom name="moving_jaw_left_hub" class="so101_print" type="cylinder" fromto="0 0.018 0 0 0.024 0" size="0.01"/>
                  <geom name="moving_jaw_left_prong" class="so101_print" pos="0.0075 0.021 -0.00025" size="0.0075 0.003 0.00975"/>
                  <geom name="moving_jaw_right_hub" class="so101_print" type="cylinder" fromto="0 -0.018 0 0 -0.024 0" size="0.01"/>
                  <geom name="moving_jaw_right_prong" class="so101_print" pos="0.0075 -0.021 -0.00025" size="0.0075 0.003 0.00975"/>
                  <geom name="moving_jaw_bridge" class="so101_print" pos="0.018 0 -0.00025" size="0.003 0.024 0.00975"/>
                  <geom name="moving_jaw_root" class="so101_shape" mesh="so101_moving_jaw_root"/>
                  <geom name="moving_jaw_tip" class="so101_shape" mesh="so101_moving_jaw_tip"/>
                  <geom name="moving_jaw_screw_1" class="so101_screw" fromto="0.005 -0.0245 0.005 0.005 0.0245 0.005"/>
                  <geom name="moving_jaw_screw_2" class="so101_screw" fromto="0.005 -0.0245 -0.005 0.005 0.0245 -0.005"/>
                  <geom name="moving_jaw_screw_3" class="so101_screw" fromto="-0.005 -0.0245 -0.005 -0.005 0.0245 -0.005"/>
                  <geom name="moving_jaw_screw_4" class="so101_screw" fromto="-0.005 -0.0245 0.005 -0.005 0.0245 0.005"/>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <contact>
    <!-- The real wrist is rounded where it folds against the upper arm, but its hull has a corner there. -->
    <exclude body1="upper_arm" body2="wrist"/>
  </contact>
  <actuator>
    <position name="gripper" joint="gripper" kp="9" ctrlrange="-0.174533 1.745329"/>
  </actuator>
  <keyframe>
    <!-- The gripper is open and points straight down, 0.2 m in front of the origin. -->
    <key name="home" qpos="0 -0.2 0.2 1.5708 0 0.5" ctrl="0.5"/>
  </keyframe>
</mujoco>
