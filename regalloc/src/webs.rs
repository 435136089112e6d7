//! Lets a spilled parameter use the slot of one of its arguments, so that nothing copies it.

use crate::Allocator;
use powerlift_isa::Reg;
use powerlift_isa::mir::Function;

/// How many of a web's values may be live, somewhere, beyond the block that wants to join it.
const ACTIVE_LIMIT: usize = 8;

/// A value's place among those that share a slot.
#[derive(Clone, Copy)]
struct Member {
    /// The first of them, by which the slot is known.
    owner: Reg,
    /// The one that joined before it, of those that may still be live.
    earlier: Reg,
    /// For an owner, the last to join.
    latest: Reg,
}

/// Empty until some parameter shares a slot.
#[derive(Default)]
pub(crate) struct Webs(Vec<Member>);

impl Webs {
    /// The value whose slot `reg` uses.
    #[inline]
    pub(crate) fn owner(&self, reg: Reg) -> Reg {
        self.0.get(reg.index()).map_or(reg, |member| member.owner)
    }
}

impl Allocator {
    pub(crate) fn weave_webs(&mut self, function: &Function) {
        self.webs.0.clear();
        for (index, block) in function.blocks.iter().enumerate() {
            for (offset, number) in block.parameters.range().enumerate() {
                let parameter = Reg(number as u32);
                let value = &mut self.values[parameter];
                value.has_slot |= value.home.is_none() && value.is_used();
                if value.has_slot {
                    self.join_web(function, index, parameter, offset);
                }
            }
        }
    }

    fn join_web(&mut self, function: &Function, block: usize, parameter: Reg, offset: usize) {
        let parameters = function.blocks[block].parameters;
        let candidates = self.states.incoming(block).map(|(edge, _)| {
            let edge = &function.edges[edge];
            (function.arguments[edge.arguments][offset], edge.frequency)
        });
        let is_spilled = |&(argument, _): &(Reg, f32)| {
            let value = &self.values[argument];
            argument.0 < parameters.start
                && (value.has_slot || value.is_parameter)
                && value.width == self.values[parameter].width
        };
        let likeliest = candidates
            .filter(is_spilled)
            .max_by(|a, b| a.1.total_cmp(&b.1));
        let Some((argument, _)) = likeliest else {
            return;
        };
        let members = &mut self.webs.0;
        let alone = |number: usize| Member {
            owner: Reg(number as u32),
            earlier: Reg::UNUSED,
            latest: Reg(number as u32),
        };
        members.extend((members.len()..=parameter.index()).map(alone));

        // In SSA form, two values overlap only if the earlier is live where the later is defined.
        let (owner, start) = (
            members[argument.index()].owner,
            function.blocks[block].insts.start,
        );
        let (mut active, mut count) = ([Reg::UNUSED; ACTIVE_LIMIT], 0);
        let mut member = members[owner.index()].latest;
        while member != Reg::UNUSED {
            let value = &self.values[member];
            if value.end >= 2 * start {
                let overlaps = member.0 >= parameters.start
                    || self
                        .liveness
                        .entrance(block, &function.blocks[block])
                        .presence(value)
                        .is_live;
                if overlaps || count == ACTIVE_LIMIT {
                    return;
                }
                (active[count], count) = (member, count + 1);
            }
            member = members[member.index()].earlier;
        }
        let mut newer = parameter;
        for &member in active[..count].iter().chain([&Reg::UNUSED]) {
            members[newer.index()].earlier = member;
            newer = member;
        }
        members[parameter.index()].owner = owner;
        members[owner.index()].latest = parameter;
        self.values[owner].has_slot = true;
    }
}
