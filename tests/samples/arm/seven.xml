<!-- A seven-joint arm with the habits of published models: defaults, a mesh, servos, a keyframe and a floor. -->
<mujoco model="seven">
  <compiler angle="radian" meshdir="meshes"/>
  <option timestep="0.001" integrator="RK4"/>
  <default>
    <joint range="-2.9 2.9" armature="0.1" damping="1"/>
    <geom type="capsule" size="0.035" rgba="0.9 0.9 0.9 1"/>
    <position kp="500" forcerange="-90 90"/>
  </default>
  <asset><mesh file="badge.obj"/></asset>
  <worldbody>
    <light pos="0 0 2"/>
    <geom name="floor" type="plane" size="1 1 0.1"/>
    <body name="table">
      <geom type="mesh" mesh="badge" contype="0" conaffinity="0"/>
      <body pos="0 0 0.1"><joint name="j1"/><geom fromto="0 0 0 0 0 0.15"/>
        <body pos="0 0 0.22"><joint name="j2" axis="0 1 0"/><geom fromto="0 0 0 0 0 0.15"/>
          <body pos="0 0 0.22"><joint name="j3"/><geom fromto="0 0 0.02 0 0 0.11"/>
            <body pos="0 0 0.18"><joint name="j4" axis="0 1 0"/><geom fromto="0 0 0.02 0 0 0.15"/><site name="elbow_mark"/>
              <body pos="0 0 0.22"><joint name="j5"/><geom fromto="0 0 0.02 0 0 0.11"/>
                <body pos="0 0 0.18"><joint name="j6" axis="0 1 0"/><geom type="sphere"/>
                  <body pos="0 0 0.07"><joint name="j7"/><geom type="sphere" size="0.02"/><site name="plate" pos="0 0 0.02"/></body>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position joint="j1"/><position joint="j2"/><position joint="j3"/><position joint="j4"/>
    <position joint="j5" forcerange="-12 12"/><position joint="j6" forcerange="-12 12"/><position joint="j7" forcerange="-12 12"/>
  </actuator>
  <keyframe><key name="home" qpos="0 0.5 0 1.6 0 1 0" ctrl="0 0.5 0 1.6 0 1 0"/></keyframe>
</mujoco>
