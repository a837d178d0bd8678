//! What the matrix cannot ask of the Rust API: typed slices, order between calls, and long runs.
//!
//! Each scenario runs on the CPU, on the stand-in GPU at both wave widths, under AMD's HIP runtime
//! and, when asked for by `--ignored real_gpu`, on a real GPU.

mod allocation;
mod bad_input;
mod compression;
mod graphs;
mod groups;
mod hosts;
mod loans;
mod norm;
mod order;
mod overlap;
mod rank;
mod routing;
mod threads;
mod typed;

use rank::{Rank, in_threads, ranks, ranks_with};
use wccl::{Backend, Device};
use wccl_rigs::Rig;

fn on_stand_in(wave: u32, scenario: fn(&Device)) {
    Rig::cuda(&[wave]).run(|| scenario(&Device::open(Backend::Cuda, 0).unwrap()));
}

fn under_hip(scenario: fn(&Device)) {
    Rig::hip(&["gfx942"]).run(|| scenario(&wccl_job::real_gpu()));
}

fn on_real_gpu(scenario: fn(&Device)) {
    scenario(&wccl_job::real_gpu());
}

macro_rules! on_gpus {
    ($($module:ident::$name:ident),* $(,)?) => {
        mod wave32 { $(#[test] fn $name() { crate::on_stand_in(32, crate::$module::$name) })* }
        mod wave64 { $(#[test] fn $name() { crate::on_stand_in(64, crate::$module::$name) })* }
        mod hip { $(#[test] fn $name() { crate::under_hip(crate::$module::$name) })* }
        mod real_gpu {
            $(#[test] #[ignore = "needs a GPU"] fn $name() { crate::on_real_gpu(crate::$module::$name) })*
        }
    };
}

macro_rules! scenarios {
    (everywhere: $($module:ident::$name:ident),*; on_gpus: $($rest:tt)*) => {
        mod cpu { $(#[test] fn $name() { crate::$module::$name(&wccl::Device::cpu()) })* }
        on_gpus!($($module::$name,)* $($rest)*);
    };
}

scenarios! {
    everywhere:
        typed::every_operation_takes_its_count_from_the_slices,
        groups::one_thread_drives_all_ranks,
        groups::short_messages_may_end_in_any_row,
        groups::a_thousand_transfers_are_grouped_differently_on_each_side,
        overlap::a_group_sends_what_its_receives_overwrite,
        overlap::all_to_all_v_works_in_place,
        overlap::a_range_may_be_sent_on_one_rank_and_received_on_another,
        overlap::any_other_overlap_is_refused_unless_allowed,
        overlap::a_send_may_be_received_after_all_to_all_v,
        order::a_barrier_holds_everyone_for_the_last_rank,
        order::a_root_runs_ten_thousand_broadcasts_ahead,
        hosts::equal_hosts_give_the_oracles_bits,
        hosts::unequal_hosts_past_16_ranks_give_the_oracles_bits,
        hosts::one_host_past_16_ranks_gives_the_oracles_bits,
        hosts::hosts_with_registered_buffers_give_the_oracles_bits,
        hosts::a_group_sends_within_its_host_and_beyond,
        norm::a_norm_gives_known_values_in_place_and_as_fp8,
        norm::a_long_norm_may_be_in_place_on_one_rank_of_two,
        norm::a_norm_of_no_rows_touches_nothing,
        norm::a_bad_norm_names_its_argument_and_changes_nothing,
        norm::norms_that_differ_in_width_fail_and_leave_ones,
        norm::a_row_has_the_same_bits_across_hosts_and_backends,
        compression::compressed_sums_keep_their_bound_and_their_bits_on_every_backend,
        compression::only_long_sums_of_floats_on_slow_links_are_compressed,
        compression::a_compressed_norm_is_the_norm_of_the_compressed_sums,
        routing::two_dispatches_are_outstanding_across_hosts_and_backends,
        routing::an_id_out_of_range_names_its_rank_and_token_and_leaves_ones,
        routing::a_combine_that_does_not_fit_its_dispatch_fails,
        routing::ranks_that_differ_in_capacity_or_counts_fail,
        routing::a_bad_routing_names_its_argument,
        routing::parts_that_would_be_written_twice_are_refused,
        routing::uneven_parts_are_gathered_and_summed_past_16_ranks,
        bad_input::a_bad_call_names_its_argument_and_changes_nothing;
    on_gpus:
        order::calls_are_asynchronous_and_in_stream_order,
        order::calls_on_several_streams_run_as_issued,
        order::registered_sums_are_right_however_late_a_peer_comes,
        order::short_sums_finish_however_late_a_peer_comes,
        order::short_calls_of_every_algorithm_survive_a_late_peer,
        order::a_rank_frees_memory_while_its_peer_launches,
        norm::a_row_has_the_same_bits_on_any_grid_however_late_a_peer_comes,
        norm::the_first_norms_ever_are_captured,
        loans::an_input_is_free_after_its_call_whoever_lends_and_whoever_is_late,
        loans::a_late_rank_reads_nothing_that_a_failed_one_had_lent,
        graphs::the_first_transfer_ever_is_captured,
        graphs::replays_mix_with_eager_calls,
        graphs::a_replay_after_a_failure_fills_its_outputs_with_ones,
}

#[test]
#[ignore = "takes 8 GiB and half a minute"]
fn counts_pass_two_to_the_32() {
    typed::counts_pass_two_to_the_32(&Device::cpu());
}

#[test]
#[ignore = "needs a GPU"]
fn real_gpu_counts_pass_two_to_the_32() {
    on_real_gpu(typed::counts_pass_two_to_the_32);
}

#[test]
#[ignore = "needs a GPU"]
fn real_gpu_ranks_may_start_on_new_streams_all_at_once() {
    on_real_gpu(order::ranks_may_start_on_new_streams_all_at_once);
}
