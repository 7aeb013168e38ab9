//! Decodes machine code, as far as placing probes needs.

use gimli::{CfaRule, X86_64};
use iced_x86::{
    Code, Decoder, DecoderOptions, EncodingKind, FlowControl, InstructionInfoFactory, Mnemonic,
    OpAccess, OpKind, Register,
};

use crate::arch::{Flow, Instruction, Probing, Reference};

type Decoded = iced_x86::Instruction;

/// Decodes `code`, which is loaded at `address`, up to the first bytes that no program would run.
pub fn decode(code: &[u8], address: u64) -> impl Iterator<Item = Instruction> {
    let mut decoder = Decoder::with_ip(64, code, address, DecoderOptions::NONE);
    let (mut effects, mut last_sum) = (InstructionInfoFactory::new(), Register::None);
    std::iter::from_fn(move || {
        let start = decoder.position();
        let decoded = decoder.decode();
        let bytes = &code[start..decoder.position()];
        let is_privileged = decoded.is_privileged() && decoded.mnemonic() != Mnemonic::Hlt;
        // Two zeroes are a valid instruction, but only ever turn up in data.
        if decoded.is_invalid() || is_privileged || bytes == [0, 0] {
            return None;
        }
        let flow = flow(&decoded, last_sum);
        if decoded.mnemonic() == Mnemonic::Add && decoded.op1_kind() == OpKind::Register {
            last_sum = decoded.op0_register();
        } else if flow != Flow::Next {
            last_sum = Register::None;
        }
        Some(Instruction {
            address: decoded.ip(),
            length: bytes.len() as u8,
            optional_prefix_bytes: (bytes[0] == 0xf0).into(),
            flow,
            probing: probing(&decoded, bytes),
            is_nop: decoded.mnemonic() == Mnemonic::Nop,
            is_landing_mark: decoded.code() == Code::Endbr64,
            stack_growth: stack_growth(&decoded, &mut effects),
            reference: reference(&decoded),
        })
    })
}

/// Once `code` has run from a function's start: which argument is in each of the registers for
/// the first six, and in that for the result.
pub fn arguments_after(code: &[u8]) -> [Option<u8>; 7] {
    use Register::{R8, R9, RAX, RCX, RDI, RDX, RSI};
    let place = |it: Register| [RDI, RSI, RDX, RCX, R8, R9, RAX].iter().position(|&one| one == it);
    let mut held = std::array::from_fn(|index| (index < 6).then_some(index as u8));
    let mut effects = InstructionInfoFactory::new();
    for decoded in Decoder::new(64, code, DecoderOptions::NONE) {
        let is_copy = matches!(decoded.code(), Code::Mov_rm64_r64 | Code::Mov_r64_rm64);
        let copied = place(decoded.op1_register()).filter(|_| is_copy).and_then(|from| held[from]);
        let used = effects.info(&decoded).used_registers().iter();
        let written = used.filter(|it| !matches!(it.access(), OpAccess::Read | OpAccess::CondRead));
        written
            .filter_map(|it| place(it.register().full_register()))
            .for_each(|to| held[to] = copied);
    }
    held
}

/// Whether the stack is as the caller left it, which it must be for a tail call.
pub fn is_frame_empty(cfa: &CfaRule<usize>) -> bool {
    matches!(cfa, CfaRule::RegisterAndOffset { register: X86_64::RSP, offset: 8 })
}

/// `last_sum` is the register that another was last added to, as a jump table's base is.
pub(super) fn flow(decoded: &Decoded, last_sum: Register) -> Flow {
    match decoded.flow_control() {
        FlowControl::Next if decoded.is_string_instruction() => Flow::Call,
        FlowControl::Next => Flow::Next,
        FlowControl::Call | FlowControl::IndirectCall => Flow::Call,
        FlowControl::Return if decoded.mnemonic() == Mnemonic::Ret => Flow::Return,
        FlowControl::UnconditionalBranch => Flow::Jump(decoded.near_branch_target()),
        FlowControl::ConditionalBranch => Flow::Branch(decoded.near_branch_target()),
        FlowControl::XbeginXabortXend if decoded.mnemonic() == Mnemonic::Xbegin => {
            Flow::Branch(decoded.near_branch_target())
        }
        FlowControl::XbeginXabortXend => Flow::Call,
        FlowControl::IndirectBranch => {
            let is_in_table = match decoded.op0_kind() {
                OpKind::Register => decoded.op0_register() == last_sum,
                _ => decoded.memory_base() == Register::None,
            };
            // As a prefix of a jump, `ds` is `notrack`, which compilers put on a switch alone.
            let is_switch = is_in_table || decoded.segment_prefix() == Register::DS;
            if is_switch { Flow::Switch } else { Flow::IndirectJump }
        }
        FlowControl::Interrupt if decoded.code() == Code::Int_imm8 => Flow::Call,
        _ => Flow::Stop,
    }
}

/// The kernel's rules have changed over time. This keeps to what every version handles well.
fn probing(decoded: &Decoded, bytes: &[u8]) -> Probing {
    let is_prefix =
        |byte: &&u8| matches!(byte, 0x26 | 0x2e | 0x36 | 0x3e | 0x64..=0x67 | 0xf0 | 0xf2 | 0xf3);
    let prefixes = &bytes[..bytes.iter().take_while(is_prefix).count()];
    let is_branch = decoded.flow_control() != FlowControl::Next;
    let has_bad_prefix = prefixes.iter().any(|&byte| {
        matches!(byte, 0x26 | 0x2e | 0x36 | 0x3e | 0xf0) || (byte == 0x66 && is_branch)
    });
    let is_trap = matches!(decoded.flow_control(), FlowControl::Interrupt | FlowControl::Exception)
        || matches!(decoded.mnemonic(), Mnemonic::Hlt | Mnemonic::Syscall | Mnemonic::Sysenter);
    let is_system = matches!(bytes[prefixes.len()..], [0x0f, 0x00 | 0x01 | 0xae, ..] | [0x8e, ..]);
    // Kernels have taken some VEX instructions for the jumps and nops that share their opcodes.
    if has_bad_prefix || is_trap || is_system || decoded.encoding() != EncodingKind::Legacy {
        return Probing::Refused;
    }
    match bytes {
        [0x50..=0x57] | [0x41, 0x50..=0x57] | [0x90] => Probing::Emulated,
        [0xe8 | 0xe9 | 0xeb | 0x70..=0x7f, ..] | [0x0f, 0x80..=0x8f, ..] => Probing::Emulated,
        _ => Probing::Stepped,
    }
}

fn stack_growth(decoded: &Decoded, effects: &mut InstructionInfoFactory) -> Option<u16> {
    if matches!(decoded.code(), Code::Sub_rm64_imm8 | Code::Sub_rm64_imm32)
        && decoded.op0_register() == Register::RSP
    {
        return decoded.immediate(1).try_into().ok();
    }
    let mut used = effects.info(decoded).used_registers().iter();
    let moves_stack = used.any(|it| {
        it.register().full_register() == Register::RSP
            && !matches!(it.access(), OpAccess::Read | OpAccess::CondRead)
    });
    (!moves_stack).then_some(0)
}

fn reference(decoded: &Decoded) -> Option<Reference> {
    let has_address = decoded.op_kinds().any(|kind| kind == OpKind::Memory)
        && matches!(decoded.memory_base(), Register::RIP | Register::None)
        && !decoded.has_segment_prefix();
    let address = has_address.then(|| decoded.memory_displacement64())?;
    match decoded.mnemonic() {
        Mnemonic::Nop => None,
        Mnemonic::Lea => decoded.is_ip_rel_memory_operand().then_some(Reference::Pointer(address)),
        _ => Some(Reference::Data(address)),
    }
}
