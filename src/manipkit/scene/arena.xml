<!-- What every arm task has. The mount and the table are mocap bodies, so that each world can place its own. -->
<mujoco model="cell">
  <!-- Unlike implicitfast, this solves contacts with the servos' stiffness. Without that, a carried bottle creeps. -->
  <option integrator="discrete" cone="elliptic" impratio="10"/>
  <visual>
    <headlight ambient="0.36 0.36 0.37" diffuse="0.33 0.33 0.33" specular="0 0 0"/>
  </visual>
  <default>
    <default class="scenery"><geom contype="0" conaffinity="0" rgba="0.25 0.27 0.3 1" mass="0"/></default>
  </default>
  <asset>
    <texture type="skybox" builtin="gradient" rgb1="0.72 0.8 0.9" rgb2="0.96 0.96 0.96" width="32" height="192"/>
    <texture name="floor" type="2d" builtin="checker" rgb1="0.78 0.79 0.81" rgb2="0.72 0.73 0.76" width="32" height="32"/>
    <material name="floor" texture="floor" texrepeat="2 2" texuniform="true" specular="0"/>
    <material name="table" texture="wood" texrepeat="3 3" texuniform="true" rgba="0.93 0.76 0.56 1" specular="0"/>
  </asset>
  <worldbody>
    <geom name="floor" type="plane" size="0 0 0.5" material="floor"/>
    <body name="mount" mocap="true" pos="-0.508274 -0.032741 0.722606">
      <geom name="mount_plate" class="scenery" type="box" pos="0 0 -0.008" size="0.09 0.09 0.008"/>
      <geom name="mount_column" class="scenery" type="cylinder" fromto="0 0 -0.016 0 0 -0.7" size="0.055"/>
      <geom name="mount_foot" class="scenery" type="box" pos="0 0 -0.711" size="0.16 0.16 0.0116"/>
    </body>
    <body name="table" mocap="true" pos="0.06 0 0.72">
      <!-- In the world body, it would have a derived field that changes with any object's mass. -->
      <light name="key" mode="track" type="directional" dir="0.3 0.4 -1" diffuse="0.5 0.49 0.46" specular="0.4 0.4 0.4"/>
      <geom name="table_top" type="box" pos="0 0 -0.02" size="0.35 0.45 0.02" material="table" friction="0.4"/>
      <geom name="table_leg_0" class="scenery" type="box" pos="0.31 0.41 -0.38" size="0.02 0.02 0.34"/>
      <geom name="table_leg_1" class="scenery" type="box" pos="0.31 -0.41 -0.38" size="0.02 0.02 0.34"/>
      <geom name="table_leg_2" class="scenery" type="box" pos="-0.31 0.41 -0.38" size="0.02 0.02 0.34"/>
      <geom name="table_leg_3" class="scenery" type="box" pos="-0.31 -0.41 -0.38" size="0.02 0.02 0.34"/>
    </body>
  </worldbody>
</mujoco>
