//! Keeps the calling thread's floating-point state out of our results, and ours out of its state.

/// While it lives, this thread rounds to nearest even, keeps denormals and traps on nothing.
/// Afterwards the thread has its modes back, and its flags as they were.
pub struct StandardFloats(register::State);

impl StandardFloats {
    #[inline]
    pub fn enter() -> Self {
        let callers = register::read();
        if !register::is_standard(callers) {
            register::write(register::STANDARD);
        }
        Self(callers)
    }
}

impl Drop for StandardFloats {
    #[inline]
    fn drop(&mut self) {
        if register::read() != self.0 {
            register::write(self.0);
        }
    }
}

// Neither `write` is marked `nomem`, so arithmetic on what is loaded and stored stays between two.
#[cfg(target_arch = "x86_64")]
mod register {
    use std::arch::asm;

    /// MXCSR. We use no x87 instructions.
    pub type State = u32;
    pub const STANDARD: State = 0x1f80;
    const FLAGS: State = 0x3f;

    pub fn is_standard(state: State) -> bool {
        state & !FLAGS == STANDARD
    }

    #[inline]
    pub fn read() -> State {
        let mut state = 0;
        // SAFETY: stores four bytes to a local.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut state, options(nostack)) };
        state
    }

    #[inline]
    pub fn write(state: State) {
        // SAFETY: the state is the one that Rust assumes, or the one that the caller came with.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const state, options(nostack)) };
    }
}

#[cfg(target_arch = "aarch64")]
mod register {
    use std::arch::asm;

    /// FPCR and FPSR.
    pub type State = (u64, u64);
    pub const STANDARD: State = (0, 0);

    pub fn is_standard((modes, _): State) -> bool {
        modes == STANDARD.0
    }

    #[inline]
    pub fn read() -> State {
        let (modes, flags);
        // SAFETY: only reads two registers.
        unsafe { asm!("mrs {}, fpcr", "mrs {}, fpsr", out(reg) modes, out(reg) flags) };
        (modes, flags)
    }

    #[inline]
    pub fn write((modes, flags): State) {
        // SAFETY: the state is the one that Rust assumes, or the one that the caller came with.
        unsafe { asm!("msr fpcr, {}", "msr fpsr, {}", in(reg) modes, in(reg) flags) };
    }
}
