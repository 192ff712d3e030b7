<!-- A rod with a round tip, whose centre is the tool's position. -->
<mujoco model="pusher">
  <worldbody>
    <body name="pusher">
      <geom name="pusher_mount" type="cylinder" fromto="0 0 0 0 0 0.012" size="0.03" rgba="0.15 0.15 0.17 1" mass="0.06"
            contype="0" conaffinity="0" group="2"/>
      <geom name="pusher_rod" type="capsule" fromto="0 0 0.012 0 0 0.11" size="0.006" rgba="0.8 0.8 0.82 1" mass="0.04"/>
      <geom name="pusher_tip" type="sphere" pos="0 0 0.12" size="0.01" rgba="0.95 0.6 0.1 1" mass="0.01"/>
      <site name="tip" pos="0 0 0.12" group="4"/>
    </body>
  </worldbody>
</mujoco>
