"""A manipkit task: two cubes lie on the table, and the instruction says which one goes in the bowl."""

from manipkit import Bowl, Box, Outcome, Pick, Place, Retreat, Sequence, TabletopTask
from manipkit import at_rest, distance, inside, register, scatter


@register("cube-in-bowl", seconds=15)
class CubeInBowl(TabletopTask):
    """Put the named cube in the bowl."""

    def build(self, scene):
        self.cubes = [scene.add(Box(size=0.04, color=color)) for color in ("red", "blue")]
        self.bowl = scene.add(Bowl(radius=0.07, color="white"))
        self.target = scene.choice("target", self.cubes)

    def reset(self, setup, rng):
        scatter(setup, [self.bowl, *self.cubes], self.robot.workspace, rng, gap=0.04)

    def instruction(self, setup):
        return f"Put the {self.target.description(setup)} in the bowl."

    def evaluate(self, state):
        held = self.arm.is_grasping(state, self.target)
        placed = inside(state, self.target, self.bowl)
        # Without this, a policy could ignore the instruction and put both cubes in.
        cubes_in_bowl = sum(inside(state, cube, self.bowl) for cube in self.cubes)
        return Outcome(
            success=placed & (cubes_in_bowl == 1) & ~held & at_rest(state, self.target),
            milestones={"grasped": held, "placed": placed},
            metrics={"distance": distance(state, self.target, self.bowl)},
        )

    def expert(self):
        pick = Pick(self.arm, self.target)
        place = Place(self.arm, self.target, into=self.bowl)
        return Sequence(pick, place, Retreat(self.arm))
