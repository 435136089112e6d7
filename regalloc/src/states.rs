//! Records what the registers hold at the starts and ends of blocks, and which edges join those.

use crate::registers::Registers;
use powerlift_isa::mir::{Function, NONE};
use powerlift_isa::{PhysReg, Reg, RegSet};

const ROW: usize = 32;

/// What 32 registers hold. Copying and comparing a whole row is quicker than a loop over those in use.
type Row = [Reg; ROW];

/// The rows of the vector registers, which are recorded only if one is in use.
const VECTOR_ROWS: [usize; 2] = [2, 3];

/// The number of a recorded state.
#[derive(Clone, Copy, Default)]
pub(crate) struct StateId(u32);

#[derive(Clone, Copy)]
struct Recorded {
    occupied: RegSet,
    dirty: RegSet,
    first_row: u32,
}

/// What the registers hold at some point.
#[derive(Clone, Copy)]
pub(crate) struct State<'a> {
    pub(crate) occupied: RegSet,
    /// The registers whose values are not in their slots.
    pub(crate) dirty: RegSet,
    general: &'a Row,
    vectors: &'a [Row],
}

#[derive(Clone, Copy)]
pub(crate) struct BlockStates {
    /// Recorded only if the block does not simply continue its one predecessor.
    pub(crate) entry: StateId,
    pub(crate) exit: StateId,
    /// The latest edge into it that the scan has passed.
    incoming: u32,
}

#[derive(Default)]
pub(crate) struct States {
    pub(crate) blocks: Vec<BlockStates>,
    recorded: Vec<Recorded>,
    rows: Vec<Row>,
    /// For each edge that the scan has passed, its block and the previous edge to the same place.
    sources: Vec<(u32, u32)>,
}

fn has_vectors(registers: RegSet) -> bool {
    !(registers & RegSet::vectors(0, 63)).is_empty()
}

impl Registers {
    #[inline]
    pub(crate) fn state(&self) -> State<'_> {
        let (rows, _) = self.occupants.as_chunks();
        State {
            occupied: self.occupied,
            dirty: self.dirty,
            general: &rows[0],
            vectors: &rows[VECTOR_ROWS[0]..],
        }
    }

    /// Goes back to `state`. The caller tells the values where they are.
    #[inline]
    pub(crate) fn restore(&mut self, state: State<'_>) {
        (self.occupied, self.dirty) = (state.occupied, state.dirty);
        let (rows, _) = self.occupants.as_chunks_mut();
        rows[0] = *state.general;
        if has_vectors(state.occupied) {
            rows[VECTOR_ROWS[0]..].copy_from_slice(&state.vectors[..VECTOR_ROWS.len()]);
        }
    }
}

impl State<'_> {
    #[inline]
    pub(crate) fn occupant(&self, register: PhysReg) -> Reg {
        let number = usize::from(register.number());
        match register.is_vector() {
            false => self.general[number % ROW],
            true => self.vectors[number / ROW][number % ROW],
        }
    }

    /// The one of these registers that holds `reg`.
    pub(crate) fn find(&self, reg: Reg, among: RegSet) -> Option<PhysReg> {
        (among & self.occupied).find(|&register| self.occupant(register) == reg)
    }

    /// The registers that hold the same value in both.
    #[inline]
    pub(crate) fn agreement(&self, other: &State<'_>) -> RegSet {
        let both = self.occupied & other.occupied;
        let mut equal = RegSet::from_mask(0, equal_lanes(self.general, other.general));
        if has_vectors(both) {
            for (row, number) in VECTOR_ROWS.into_iter().enumerate() {
                let lanes = equal_lanes(&self.vectors[row], &other.vectors[row]);
                equal |= RegSet::from_mask((number * ROW) as u8, lanes);
            }
        }
        both & equal
    }
}

/// Written so that it compiles to a few vector instructions.
#[inline(never)]
fn equal_lanes(left: &Row, right: &Row) -> u32 {
    /// Multiplying by this gathers the low bits of eight bytes in the top one.
    const GATHER: u64 = 0x0102_0408_1020_4080;
    let equal: [u8; ROW] = std::array::from_fn(|lane| u8::from(left[lane] == right[lane]));
    let (octets, _) = std::hint::black_box(&equal).as_chunks();
    let gathered =
        |octet: usize| (u64::from_le_bytes(octets[octet]).wrapping_mul(GATHER) >> 56) as u8;
    u32::from_le_bytes(std::array::from_fn(gathered))
}

impl States {
    pub(crate) fn reset(&mut self, function: &Function) {
        let unvisited = BlockStates {
            entry: StateId::default(),
            exit: StateId::default(),
            incoming: NONE,
        };
        self.recorded.clear();
        self.rows.clear();
        self.blocks.clear();
        self.blocks.resize(function.blocks.len(), unvisited);
        self.sources.resize(function.edges.len(), (0, NONE));
    }

    #[inline]
    pub(crate) fn record(&mut self, state: State<'_>) -> StateId {
        self.recorded.push(Recorded {
            occupied: state.occupied,
            dirty: state.dirty,
            first_row: self.rows.len() as u32,
        });
        self.rows.push(*state.general);
        if has_vectors(state.occupied) {
            self.rows.extend_from_slice(state.vectors);
        }
        StateId(self.recorded.len() as u32 - 1)
    }

    #[inline]
    pub(crate) fn get(&self, id: StateId) -> State<'_> {
        let Recorded {
            occupied,
            dirty,
            first_row,
        } = self.recorded[id.0 as usize];
        let (general, vectors) = self.rows[first_row as usize..]
            .split_first()
            .expect("it has a row");
        State {
            occupied,
            dirty,
            general,
            vectors,
        }
    }

    #[inline]
    pub(crate) fn exit_of(&self, block: usize) -> State<'_> {
        self.get(self.blocks[block].exit)
    }

    /// How many states there are from `first` on.
    pub(crate) fn count_since(&self, first: StateId) -> usize {
        self.recorded.len() - first.0 as usize
    }

    /// Takes `reg` out of the states from `first` on.
    pub(crate) fn remove_since(&mut self, first: StateId, reg: Reg, likeliest: PhysReg) {
        for number in first.0..self.recorded.len() as u32 {
            let state = self.get(StateId(number));
            let found =
                (state.find(reg, RegSet::of(likeliest))).or_else(|| state.find(reg, RegSet::ALL));
            let (recorded, gone) = (
                &mut self.recorded[number as usize],
                found.into_iter().collect(),
            );
            recorded.occupied -= gone;
            recorded.dirty -= gone;
        }
    }

    /// Notes that the scan has passed an edge.
    #[inline]
    pub(crate) fn pass(&mut self, edge: usize, from: usize, to: usize) {
        let earlier = std::mem::replace(&mut self.blocks[to].incoming, edge as u32);
        self.sources[edge] = (from as u32, earlier);
    }

    /// The edges into `block` that the scan has passed, each with the block that it leaves.
    #[inline]
    pub(crate) fn incoming(&self, block: usize) -> impl Iterator<Item = (usize, usize)> {
        let mut next = self.blocks[block].incoming as usize;
        std::iter::from_fn(move || {
            let &(from, earlier) = self.sources.get(next)?;
            Some((
                std::mem::replace(&mut next, earlier as usize),
                from as usize,
            ))
        })
    }
}
