//! Seeded properties of the unwind step.

#![cfg(target_arch = "x86_64")]

use std::collections::HashMap;

use bytemuck::Zeroable;
use fastrand::Rng;
use profiler_common::arch::register::{BP, BX, SP};
use profiler_common::arch::{Cursor, Kind, Rule, Saved};
use profiler_common::frame::Frame;
use profiler_common::reason::Reason;
use profiler_common::stack::{MAX_NATIVE_FRAMES, Stack};
use profiler_common::walk::{Code, Located, Memory, Progress};

/// A machine that makes calls as compilers do, with the rule for each frame.
#[derive(Default)]
struct Machine {
    memory: HashMap<u64, u64>,
    rules: HashMap<u64, u64>,
    registers: [u64; 16],
    /// Outermost first.
    calls: Vec<u64>,
    /// Locating this misses, once.
    uncached: Option<u64>,
}

impl Machine {
    fn with_calls(depth: usize, random: &mut Rng) -> Self {
        let mut machine = Self::default();
        machine.registers[SP as usize] = 0x7000_0000_0000;
        machine.run(Rule::of_kind(Kind::Root));
        for _ in 1..depth {
            machine.call(random);
        }
        machine
    }

    fn push(&mut self, value: u64) {
        self.registers[SP as usize] -= 8;
        self.memory.insert(self.registers[SP as usize], value);
    }

    fn run(&mut self, rule: Rule) {
        let pc = 0x40_0000 + 16 * self.calls.len() as u64;
        self.rules.insert(pc, rule.pack());
        self.calls.push(pc);
    }

    fn call(&mut self, random: &mut Rng) {
        let [sp, bp, bx] = [SP, BP, BX].map(usize::from);
        let cfa = self.registers[sp];
        self.push(self.calls.last().unwrap() + 1);
        let shape = random.u8(..5);
        if shape == 4 {
            self.registers[sp] &= !127;
            self.push(self.memory[&(cfa - 8)]);
        }
        let mut rule = Rule::of_kind(Kind::Offset);
        if shape > 0 {
            self.push(self.registers[bp]);
            self.registers[bp] = if shape == 1 { random.u64(..) } else { self.registers[sp] };
            rule.bp = Saved::PUSHED_FIRST;
        }
        if shape == 2 {
            self.push(self.registers[bx]);
            self.registers[bx] = self.registers[sp];
            rule = Rule { register: BX, offset: 24, bx: Saved::at_cfa(-24), ..rule };
        } else if shape == 3 {
            rule = Rule { register: BP, offset: 16, ..rule };
        } else if shape == 4 {
            self.push(cfa);
            rule = Rule {
                kind: Kind::Indirect,
                register: BP,
                offset: -8,
                bp: Saved::at_frame_pointer(0),
                ..rule
            };
        }
        self.registers[sp] -= 8 * random.u64(..10_000);
        if shape < 2 {
            rule.offset = (cfa - self.registers[sp]) as i32;
        }
        self.run(rule);
    }

    /// Walks with plain steps where they serve, as the kernel does, and without. The two must agree.
    fn walk(&mut self) -> Stack {
        let uncached = self.uncached;
        let [with, without] = [true, false].map(|takes_plain_steps| {
            self.uncached = uncached;
            self.walk_once(takes_plain_steps)
        });
        assert_eq!((with.frames(), with.id()), (without.frames(), without.id()));
        without
    }

    fn walk_once(&mut self, takes_plain_steps: bool) -> Stack {
        let (mut cursor, mut stack) = (Cursor::zeroed(), Stack::zeroed());
        cursor.registers = self.registers;
        cursor.start(*self.calls.last().unwrap(), false);
        loop {
            while takes_plain_steps && cursor.advance_if_plain(&mut stack, self) {}
            match cursor.advance(&mut stack, self) {
                Progress::More => {}
                Progress::Miss => cursor.load_saved_registers(self),
                Progress::Done => return stack,
            }
        }
    }

    fn frames(&self) -> Vec<Frame> {
        self.calls.iter().rev().copied().map(Frame).collect()
    }
}

impl Memory for Machine {
    fn word(&mut self, address: u64) -> Option<u64> {
        self.memory.get(&address).copied()
    }
}

impl Code for Machine {
    fn locate(&mut self, address: u64) -> Located {
        if self.uncached.take_if(|uncached| *uncached == address).is_some() {
            return Located::Miss;
        }
        self.rules
            .get(&address)
            .map_or(Located::NotCode, |&rule| Located::Code(Frame(address), rule))
    }
}

#[test]
fn any_chain_of_calls_is_walked_exactly_wherever_it_misses() {
    let mut random = Rng::with_seed(1);
    for _ in 0..500 {
        let mut machine = Machine::with_calls(random.usize(1..60), &mut random);
        let direct = machine.walk();
        assert_eq!((direct.frames(), direct.truncation()), (&machine.frames()[..], None));
        machine.uncached = random.choice(&machine.calls).copied();
        assert_eq!(machine.walk().id(), direct.id());
    }
}

#[test]
fn a_damaged_stack_gives_its_inner_frames_and_a_reason() {
    let mut random = Rng::with_seed(2);
    let mut truncated = 0;
    for _ in 0..500 {
        let mut machine = Machine::with_calls(random.usize(2..60), &mut random);
        let mut addresses = Vec::from_iter(machine.memory.keys().copied());
        addresses.sort_unstable();
        let garbage = if random.bool() { 0 } else { random.u64(..) };
        machine.memory.insert(random.choice(addresses).unwrap(), garbage);
        let stack = machine.walk();
        assert!(machine.frames().starts_with(stack.frames()));
        assert_eq!(stack.truncation().is_some(), stack.depth() < machine.calls.len());
        truncated += usize::from(stack.truncation().is_some());
    }
    assert!(truncated > 150, "{truncated}");
}

#[test]
fn too_deep_a_stack_keeps_its_innermost_frames() {
    let mut machine = Machine::with_calls(MAX_NATIVE_FRAMES + 1, &mut Rng::with_seed(3));
    let stack = machine.walk();
    assert_eq!(
        (stack.frames(), stack.truncation()),
        (&machine.frames()[..MAX_NATIVE_FRAMES], Some(Reason::TooDeep))
    );
}

#[test]
fn any_bits_are_a_rule_that_ends_in_known_code() {
    let mut random = Rng::with_seed(4);
    for _ in 0..3000 {
        let mut machine = Machine::with_calls(4, &mut random);
        let rule = Rule::unpack(random.u64(..));
        assert_eq!(Rule::unpack(rule.pack()), rule);
        machine.rules.insert(*machine.calls.last().unwrap(), rule.pack());
        let stack = machine.walk();
        assert!(
            stack.depth() > 0
                && stack.frames().iter().all(|frame| machine.calls.contains(&frame.0))
        );
    }
}
