//! A wave's matrix products are exact on small integers, however their tiles lie.

use std::ffi::{CStr, CString, c_void};
use std::process::Command;

use wccl::{Buffer, Device};
use wccl_core::arch::{Architecture, Vendor};
use wccl_core::number::{Bf16, Element, F16};
use wccl_job::real_gpu;
use wccl_rigs::{Rig, launch};

use crate::random::Random;

pub const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/primitives/fragments.hip");
const THREADS: usize = 128;
const SPACE: usize = 1024;

#[repr(C)]
#[derive(Clone, Copy, Debug)]
struct Tile {
    offset: u32,
    stride: u32,
    is_column_major: u32,
}

impl Tile {
    /// Often aligned for the widest loads, and else for narrower ones or none.
    fn draw(random: &mut Random, [rows, columns]: [u32; 2], is_column_major: u32) -> Self {
        let mut slack = || [0, 0, 8, 8, 4, 2, 1, 7][random.below(8) as usize];
        let length = if is_column_major == 1 { rows } else { columns };
        Self { offset: slack(), stride: length + slack(), is_column_major }
    }

    fn at(self, wave: usize, row: usize, column: usize) -> usize {
        let (line, along) = if self.is_column_major == 1 { (column, row) } else { (row, column) };
        wave * SPACE + self.offset as usize + line * self.stride as usize + along
    }
}

#[repr(C)]
struct Args {
    arrays: [usize; 4],
    tiles: [Tile; 4],
}

/// Runs one block of a kernel to its end.
type Run<'a> = &'a dyn Fn(&str, &Args);

fn check<T: Element<Accumulator = f32>>(kernel: &str, device: &Device, wave: usize, run: Run) {
    let waves = THREADS / wave;
    for case in 0..32 {
        let mut random = Random::new(case.into());
        let shapes = [[16, 32], [32, 16], [16, 16], [16, 16]];
        let tiles = [0, 1, 2, 3].map(|i| Tile::draw(&mut random, shapes[i], case >> i & 1));
        let [a, b, c, d] = [(); 4]
            .map(|()| Vec::from_iter((0..waves * SPACE).map(|_| random.below(61) as f32 - 30.0)));
        let (mut products, mut sums) = (c.clone(), d.clone());
        for (wave, i, j) in (0..waves * 256).map(|n| (n / 256, n / 16 % 16, n % 16)) {
            let term = |k| a[tiles[0].at(wave, i, k)] * b[tiles[1].at(wave, k, j)];
            let (product, in_c) = ((0..32).map(term).sum(), tiles[2].at(wave, i, j));
            products[in_c] = product;
            sums[tiles[3].at(wave, i, j)] = c[in_c] + product + (1000 * i + 50 * j) as f32;
        }
        let [a, b] = [a, b].map(|values| Vec::from_iter(values.into_iter().map(T::narrow)));
        let [a, b] = [a, b].map(|values| Buffer::from_slice(device, &values).unwrap());
        let [c, d] = [c, d].map(|values| Buffer::from_slice(device, &values).unwrap());
        let arrays = [a.as_ptr().addr(), b.as_ptr().addr(), c.as_ptr().addr(), d.as_ptr().addr()];
        run(kernel, &Args { arrays, tiles });
        let got = [c, d].map(|buffer| buffer.to_vec().unwrap());
        assert!(got == [products, sums], "{kernel} at {wave} with {tiles:?}");
    }
}

fn check_kernels(device: &Device, wave: usize, run: Run) {
    for memory in ["global", "shared"] {
        check::<F16>(&format!("{memory}_f16"), device, wave, run);
        check::<Bf16>(&format!("{memory}_bf16"), device, wave, run);
    }
}

fn check_all(gpu: u32, wave: usize) {
    // SAFETY: each wave's tiles lie within its space.
    let run = |kernel: &str, args: &Args| unsafe { launch(kernel, args, gpu, 1, THREADS as u32) };
    check_kernels(&Device::cpu(), wave, &run);
}

fn interpret(targets: &[&str]) {
    for &target in targets {
        let wave = Architecture::amd(target).unwrap().wave as usize;
        Rig::interpreting(target, 1).module(SOURCE).run(|| check_all(0, wave));
    }
}

#[test]
fn products_by_plain_lanes_at_both_widths() {
    Rig::cuda(&[32, 64]).module(SOURCE).run(|| {
        check_all(0, 32);
        check_all(1, 64);
    });
}

#[test]
fn products_in_amd_machine_code() {
    interpret(&["gfx942", "gfx1151", "gfx1201"]);
}

#[test]
#[ignore = "slow"]
fn products_in_the_code_of_every_amd_target() {
    interpret(&Vec::from_iter(Architecture::of(Vendor::Amd).map(|row| row.name)));
}

/// Calls a function of CUDA's driver whose arguments are all integers or pointers.
///
/// # Safety
/// The driver is loaded, and the arguments are what the function takes.
unsafe fn cuda(name: &CStr, given: &[usize]) {
    type Word = usize;
    type Function =
        extern "C" fn(Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word) -> i32;
    let [a, b, c, d, e, f, g, h, i, j, k] = std::array::from_fn(|n| *given.get(n).unwrap_or(&0));
    // SAFETY: the caller's promise, and C passes over arguments that a function does not take.
    let function = unsafe {
        let driver = libc::dlopen(c"libcuda.so.1".as_ptr(), libc::RTLD_NOW);
        std::mem::transmute::<*mut c_void, Function>(libc::dlsym(driver, name.as_ptr()))
    };
    assert_eq!(function(a, b, c, d, e, f, g, h, i, j, k), 0, "{name:?}");
}

/// The driver also compiles sm_75's PTX, which has other instructions, for a later GPU.
#[test]
#[ignore = "needs an NVIDIA GPU, and nvcc"]
fn products_on_a_real_gpu() {
    let device = real_gpu();
    for target in ["compute_75", "compute_80"] {
        let mut nvcc = Command::new("nvcc");
        nvcc.args(["-x", "cu", "-std=c++17", "-ptx", "-arch", target, SOURCE, "-o", "-", "-I"]);
        let built = nvcc.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../kernels/include")).output();
        let (ptx, mut context, mut module) = (CString::new(built.unwrap().stdout).unwrap(), 0, 0);
        // SAFETY: `real_gpu` has loaded the driver, and the pointers are to locals.
        unsafe {
            cuda(c"cuDevicePrimaryCtxRetain", &[&raw mut context as _, 0]);
            cuda(c"cuCtxSetCurrent", &[context]);
            cuda(c"cuModuleLoadData", &[&raw mut module as _, ptx.as_ptr() as _]);
        }
        check_kernels(&device, 32, &|kernel, args| {
            let (name, mut function) = (CString::new(kernel).unwrap(), 0);
            // SAFETY: the same, and each wave's tiles lie within its space.
            unsafe {
                cuda(c"cuModuleGetFunction", &[&raw mut function as _, module, name.as_ptr() as _]);
                let launch = [function, 1, 1, 1, THREADS, 1, 1, 0, 0, &raw const args as _];
                cuda(c"cuLaunchKernel", &launch);
                cuda(c"cuCtxSynchronize", &[]);
            }
        });
    }
}
