//! Kernels hand out the channels of a mask as the core does.

use wccl_core::descriptor::ChannelMask;
use wccl_rigs::{Rig, launch};

#[repr(C)]
struct Args {
    words: *mut u32,
    wide: u64,
    mask: ChannelMask,
}

#[test]
fn each_warp_or_each_block_owns_one_channel_of_the_mask() {
    const BLOCKS: u32 = 56;
    let gaps = (5..1024).filter(|channel| channel % 7 > 1);
    let mask = gaps.fold(ChannelMask::first(1024), ChannelMask::without);
    Rig::cuda(&[32, 64]).module(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/channels.hip")).run(
        || {
            for (wave, wide) in [(32, false), (64, false), (32, true), (64, true)] {
                let mut words = vec![u32::MAX; 4 * BLOCKS as usize];
                let args = Args { words: words.as_mut_ptr(), wide: wide.into(), mask };
                // SAFETY: there is a word for each of a block's four waves.
                unsafe { launch("own_channels", &args, wave / 64, BLOCKS, 4 * wave) };
                for (index, channel) in (0..).zip(words) {
                    let (block, warp) = (index / 4, if wide { 0 } else { index % 4 });
                    assert_eq!(channel, mask.nth(warp * BLOCKS + block));
                }
            }
        },
    );
}
