<!-- A two-finger gripper in the style of the 2F-85. Each finger is a parallelogram, so its pad stays upright. -->
<mujoco model="gripper">
  <default>
    <joint axis="1 0 0" armature="0.004" damping="0.01"/>
    <equality solref="0.01 1" solimp="0.99 0.999 0.001"/>
    <geom rgba="0.22 0.22 0.24 1" contype="0" conaffinity="0"/>
    <!-- Against this damping, the motor's full torque closes the fingers at 150 mm/s. -->
    <default class="driver"><joint range="0 46.1" armature="0.01" damping="1.9" solreflimit="0.01 1" solimplimit="0.99 0.999 0.001"/></default>
    <default class="link"><geom type="box" mass="0.015"/></default>
    <default class="pad">
      <geom type="box" pos="0 -0.0221 0.035" size="0.011 0.0035 0.019" mass="0.0125" rgba="0.55 0.57 0.6 1"
            contype="4" conaffinity="3" condim="4" friction="1 0.008" solref="0.01 1" solimp="0.95 0.99 0.001"/>
    </default>
  </default>
  <worldbody>
    <body name="gripper">
      <geom name="coupling" type="cylinder" fromto="0 0 0 0 0 0.012" size="0.0375" mass="0.15"/>
      <geom name="gripper_housing" type="cylinder" fromto="0 0 0.012 0 0 0.042" size="0.035" mass="0.3" rgba="0.3 0.3 0.33 1"/>
      <geom name="palm" type="box" pos="0 0 0.056" size="0.02 0.036 0.016" mass="0.3" contype="4" conaffinity="3"/>
      <site name="tip" pos="0 0 0.145" group="4"/>
      <frame euler="0 0 0">
        <body name="left_outer_knuckle" pos="0 0.0306 0.055">
          <joint name="left_driver" class="driver"/>
          <geom name="left_outer_link" class="link" fromto="0 0 0 0 0.0375 0.043" size="0.0075 0.005"/>
          <body name="left_finger" pos="0 0.0375 0.043">
            <joint name="left_follower"/>
            <geom name="left_finger_pin" class="link" type="cylinder" fromto="-0.009 0 0 0.009 0 0" size="0.006"/>
            <geom name="left_finger_heel" class="link" fromto="0 0 0 0 -0.0179 0.006" size="0.0085 0.005"/>
            <geom name="left_finger_back" class="link" fromto="0 -0.0155 0.004 0 -0.0155 0.05" size="0.0095 0.003"/>
            <geom name="left_pad" class="pad"/>
          </body>
        </body>
        <body name="left_inner_knuckle" pos="0 0.0127 0.061">
          <joint name="left_spring_link"/>
          <geom name="left_inner_link" class="link" fromto="0 0 0 0 0.0375 0.043" size="0.0135 0.003"/>
        </body>
      </frame>
      <frame euler="0 0 180">
        <body name="right_outer_knuckle" pos="0 0.0306 0.055">
          <joint name="right_driver" class="driver"/>
          <geom name="right_outer_link" class="link" fromto="0 0 0 0 0.0375 0.043" size="0.0075 0.005"/>
          <body name="right_finger" pos="0 0.0375 0.043">
            <joint name="right_follower"/>
            <geom name="right_finger_pin" class="link" type="cylinder" fromto="-0.009 0 0 0.009 0 0" size="0.006"/>
            <geom name="right_finger_heel" class="link" fromto="0 0 0 0 -0.0179 0.006" size="0.0085 0.005"/>
            <geom name="right_finger_back" class="link" fromto="0 -0.0155 0.004 0 -0.0155 0.05" size="0.0095 0.003"/>
            <geom name="right_pad" class="pad"/>
          </body>
        </body>
        <body name="right_inner_knuckle" pos="0 0.0127 0.061">
          <joint name="right_spring_link"/>
          <geom name="right_inner_link" class="link" fromto="0 0 0 0 0.0375 0.043" size="0.0135 0.003"/>
        </body>
      </frame>
    </body>
  </worldbody>
  <equality>
    <connect body1="left_inner_knuckle" body2="left_finger" anchor="0 0.0375 0.043"/>
    <connect body1="right_inner_knuckle" body2="right_finger" anchor="0 0.0375 0.043"/>
    <joint joint1="left_driver" joint2="right_driver"/>
  </equality>
  <tendon>
    <fixed name="drivers"><joint joint="left_driver" coef="0.5"/><joint joint="right_driver" coef="0.5"/></fixed>
  </tendon>
  <actuator>
    <!-- 5 Nm is about 45 N on each pad. -->
    <position name="fingers" tendon="drivers" kp="60" ctrlrange="0 0.805" forcerange="-5 5"/>
  </actuator>
</mujoco>
