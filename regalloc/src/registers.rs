//! Which value each register holds, and the choice of a register to take or to empty.

use crate::Allocator;
use crate::moves::Draft;
use crate::value::{NO_HINT, Value};
use powerlift_isa::mir::Function;
use powerlift_isa::{PhysReg, Reg, RegSet, RegisterFile};

/// How many values along a chain of block parameters a hint is sought.
const HINT_DEPTH: usize = 4;

/// A value that is used less often than this does not pay for saving another register.
const WORTH_A_SAVE: f32 = 0.25;

pub(crate) struct Registers {
    pub(crate) occupants: [Reg; PhysReg::COUNT],
    pub(crate) occupied: RegSet,
    /// The registers whose values are not in their slots.
    pub(crate) dirty: RegSet,
    /// The registers of the innermost loop's parameters, which its back edges will want.
    pub(crate) reserved: RegSet,
    /// Every register that has held a value.
    pub(crate) written: RegSet,
    /// For each width, the preferred registers that need no saving.
    plain: [RegSet; 3],
}

impl Default for Registers {
    fn default() -> Self {
        Self {
            occupants: [Reg::UNUSED; PhysReg::COUNT],
            occupied: RegSet::EMPTY,
            dirty: RegSet::EMPTY,
            reserved: RegSet::EMPTY,
            written: RegSet::EMPTY,
            plain: [RegSet::EMPTY; 3],
        }
    }
}

impl Registers {
    pub(crate) fn reset(&mut self, file: &RegisterFile) {
        self.plain = (file.preferred).map(|preferred| preferred & file.volatile & file.allocatable);
        [self.occupied, self.dirty, self.reserved, self.written] = [RegSet::EMPTY; 4];
    }

    #[inline]
    pub(crate) fn occupant(&self, register: PhysReg) -> Reg {
        self.occupants[register.index()]
    }

    #[inline(always)]
    fn occupy(&mut self, register: PhysReg, reg: Reg, value: &mut Value, is_dirty: bool) {
        value.register = Some(register);
        self.occupants[register.index()] = reg;
        self.written.insert_if(true, register);
        self.occupied.insert_if(true, register);
        self.dirty
            .insert_if(is_dirty & !value.is_recomputable, register);
    }

    #[inline(always)]
    pub(crate) fn vacate_if(&mut self, condition: bool, register: PhysReg, value: &mut Value) {
        value.register = std::hint::select_unpredictable(condition, None, value.register);
        self.occupied.remove_if(condition, register);
        self.dirty.remove_if(condition, register);
    }
}

impl Allocator {
    #[inline]
    pub(crate) fn occupy(&mut self, register: PhysReg, reg: Reg, is_dirty: bool) {
        self.registers
            .occupy(register, reg, &mut self.values[reg], is_dirty);
    }

    /// Forgets what `register` holds.
    #[inline]
    pub(crate) fn release(&mut self, register: PhysReg) {
        self.release_value(self.registers.occupant(register), register);
    }

    #[inline]
    pub(crate) fn release_value(&mut self, reg: Reg, register: PhysReg) {
        self.registers
            .vacate_if(true, register, &mut self.values[reg]);
    }

    /// Forgets what every register holds.
    #[inline]
    pub(crate) fn release_all(&mut self) {
        let registers = &mut self.registers;
        (registers.occupied)
            .for_each(|register| self.values[registers.occupant(register)].register = None);
        (registers.occupied, registers.dirty) = (RegSet::EMPTY, RegSet::EMPTY);
    }

    /// Notes that the value in `from` is now in `to`. The caller makes the move.
    pub(crate) fn relocate(&mut self, from: PhysReg, to: PhysReg) {
        let (reg, is_dirty) = (
            self.registers.occupant(from),
            self.registers.dirty.contains(from),
        );
        self.release(from);
        self.occupy(to, reg, is_dirty);
    }

    /// Empties `register` before the current instruction, and keeps its value.
    pub(crate) fn evict(&mut self, function: &Function, register: PhysReg) {
        let reg = self.registers.occupant(register);
        if !self.evict_before_loop(function, register) && self.registers.dirty.contains(register) {
            let save = Draft::save(&mut self.values, reg, register, self.here.frequency);
            self.moves.push((self.here.position, save));
            self.values[reg].touched = self.here.point();
        }
        self.release(register);
    }

    #[inline]
    pub(crate) fn free_among(&self, registers: RegSet) -> RegSet {
        (registers & self.file.allocatable) - self.registers.occupied
    }

    /// An empty register among `allowed` for `reg`, which is emptied if need be.
    #[inline(always)]
    pub(crate) fn take(&mut self, function: &Function, reg: Reg, allowed: RegSet) -> PhysReg {
        match self.choose(reg, &allowed) {
            Some(register) => register,
            None => self.make_room(function, allowed),
        }
    }

    #[cold]
    fn make_room(&mut self, function: &Function, allowed: RegSet) -> PhysReg {
        let victim = self.victim(function, allowed & self.registers.occupied);
        let victim =
            victim.expect("an instruction has fewer operands than its class has registers");
        self.evict(function, victim);
        victim
    }

    /// The best of the empty registers among `allowed` for `reg`.
    #[inline(always)]
    pub(crate) fn choose(&self, reg: Reg, allowed: &RegSet) -> Option<PhysReg> {
        let value = &self.values[reg];
        if (value.hint != NO_HINT) | value.crosses_call | value.home.is_some()
            && let Some(register) = self.choose_by_hints(value, self.free_among(*allowed))
        {
            return Some(register);
        }
        let Registers {
            occupied,
            reserved,
            plain,
            ..
        } = &self.registers;
        RegSet::highest_of(
            value.width,
            [allowed, &plain[value.width as usize]],
            [occupied, reserved],
        )
        .or_else(|| self.choose_any(self.free_among(*allowed)))
    }

    fn choose_by_hints(&self, value: &Value, free: RegSet) -> Option<PhysReg> {
        let (hint, crosses_call) = self.follow_hints(value);
        let hint = hint.filter(|&register| free.contains(register));
        let preserved = free - self.file.call_clobbers.of(value.width);
        if crosses_call
            && hint.is_none_or(|register| value.crosses_call && !preserved.contains(register))
        {
            return self.choose_preserved(value, preserved).or(hint);
        }
        hint
    }

    #[cold]
    fn choose_any(&self, free: RegSet) -> Option<PhysReg> {
        let unreserved = free - self.registers.reserved;
        ((unreserved & self.file.volatile).highest())
            .or_else(|| (unreserved & self.registers.written).highest())
            .or_else(|| unreserved.highest())
            .or_else(|| free.highest())
    }

    /// One of the `free` registers that calls preserve, if `value` is worth it.
    pub(crate) fn choose_preserved(&self, value: &Value, free: RegSet) -> Option<PhysReg> {
        let unreserved = free - self.registers.reserved;
        let preferred = unreserved & self.file.preferred[value.width as usize];
        (unreserved & self.registers.written).highest().or_else(|| {
            let fresh = preferred.highest().or(unreserved.highest());
            fresh
                .filter(|_| value.worth() >= WORTH_A_SAVE)
                .or((free & self.registers.written).highest())
        })
    }

    /// The register that would spare `value` a move, and whether it or what it becomes crosses a call.
    #[inline]
    fn follow_hints<'a>(&'a self, mut value: &'a Value) -> (Option<PhysReg>, bool) {
        let mut crosses_call = false;
        for _ in 0..HINT_DEPTH {
            crosses_call |= value.crosses_call;
            match value.hint {
                _ if value.home.is_some() => break,
                NO_HINT => break,
                next if next.is_virtual() => value = &self.values[next],
                fixed => {
                    return ((!crosses_call).then_some(fixed.physical()), crosses_call);
                }
            }
        }
        (value.home, crosses_call)
    }

    /// Records where `reg` is defined, and suggests that register to the value that it becomes.
    #[inline(always)]
    pub(crate) fn define(&mut self, reg: Reg, register: PhysReg) {
        let value = &mut self.values[reg];
        self.registers.occupy(register, reg, value, true);
        value.home = Some(register);
        value.touched = self.here.point();
        let heir = value.hint;
        if heir != NO_HINT && heir > reg {
            let is_preserved = !self.file.call_clobbers.whole.contains(register);
            let heir = &mut self.values[heir];
            if heir.home.is_none() && (is_preserved || !heir.crosses_call) {
                heir.home = Some(register);
            }
        }
    }

    /// The one of these occupied registers whose value is least needed.
    pub(crate) fn victim(&self, function: &Function, among: RegSet) -> Option<PhysReg> {
        let around = function
            .loops
            .get(function.blocks[self.here.block].in_loop as usize);
        let loop_points = around.map(|around| crate::entry::points_of(function, around));
        let dispensability = |register: PhysReg| {
            let value = &self.values[self.registers.occupant(register)];
            if value.next_use <= self.here.end {
                return (
                    0,
                    (value.next_use - self.here.point()) as f32
                        * if value.is_recomputable { 2.0 } else { 1.0 },
                );
            }
            let is_idle = loop_points
                .is_some_and(|(start, end)| value.touched < start && value.next_use > end);
            (1 + u8::from(is_idle), -value.worth())
        };
        let ranked = among.map(|register| (dispensability(register), register));
        let best = ranked.max_by(|(a, _), (b, _)| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
        best.map(|(_, register)| register)
    }
}
