package wccl_test

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net"
	"strings"
	"testing"
	"time"

	"wccl"
)

func TestJoinByAnIDThatTravelledAsJSON(t *testing.T) {
	text := must(json.Marshal(must(wccl.NewUniqueID())))
	inParallel(2, func(rank int) {
		var id wccl.UniqueID
		check(json.Unmarshal(text, &id))
		comm := must(wccl.Join(t.Context(), id, rank, 2, cpu, &wccl.Config{Transport: wccl.TCP}))
		if comm.Rank() != rank || comm.Size() != 2 || comm.Device() != cpu ||
			comm.Transport(1-rank) != wccl.TCP || comm.Transport(-1) != "" {
			t.Errorf("rank %d describes itself wrongly", rank)
		}
		check(comm.Do(t.Context(), wccl.Barrier()))
		check(comm.Close())
		check(comm.Close())
		wantError(t, comm.Do(t.Context(), wccl.Barrier()), wccl.ErrInvalidUsage, "communicator is closed")
	})
}

func TestJoinByAddressAndFromALauncher(t *testing.T) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	address := listener.Addr().String()
	listener.Close()
	t.Setenv("NCCL_COMM_ID", address)
	t.Setenv("RANK", "1")
	t.Setenv("LOCAL_RANK", "0")
	t.Setenv("WORLD_SIZE", "2")
	if found := must(wccl.DetectLauncher()); *found != (wccl.Launcher{Rank: 1, Size: 2}) {
		t.Errorf("got %+v", found)
	}
	config := &wccl.Config{Secret: "sesame", Timeout: 30 * time.Second}
	inParallel(2, func(rank int) {
		var comm *wccl.Communicator
		if rank == 0 {
			comm = must(wccl.Connect(t.Context(), address, 0, 2, cpu, config))
		} else {
			comm = must(wccl.FromEnv(t.Context(), cpu, config))
		}
		check(errors.Join(comm.Do(t.Context(), wccl.Barrier()), comm.Close()))
	})
}

func TestBadJoins(t *testing.T) {
	ctx, id := t.Context(), must(wccl.NewUniqueID())
	for text, err := range map[string]error{
		"unique id":      errorOf(wccl.Join(ctx, wccl.UniqueID{}, 0, 1, cpu, nil)),
		"-2 is negative": errorOf(wccl.Join(ctx, id, -2, 1, cpu, nil)),
		"unroll":         errorOf(wccl.Join(ctx, id, 0, 1, cpu, &wccl.Config{Unroll: 3})),
		"timeout":        errorOf(wccl.Join(ctx, id, 0, 1, cpu, &wccl.Config{Timeout: -time.Second})),
		"maybe":          errorOf(wccl.Join(ctx, id, 0, 1, cpu, &wccl.Config{GraphRegister: "maybe"})),
		"tpu":            errorOf(wccl.Join(ctx, id, 0, 1, wccl.Device{Backend: "tpu"}, nil)),
		"hexadecimal":    id.UnmarshalText([]byte("abcd")),
	} {
		wantError(t, err, wccl.ErrInvalidArgument, text)
	}
}

func TestADeadlineEndsJoining(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err := wccl.Join(ctx, must(wccl.NewUniqueID()), 0, 2, cpu, nil)
	wantError(t, err, context.DeadlineExceeded, "")
}

func TestAnEndedContextStartsNothing(t *testing.T) {
	ranks := joinRanks(t, wccl.Device{})
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	wantError(t, ranks[0].Do(ctx, wccl.Barrier()), context.Canceled, "not started")
	inParallel(3, func(i int) { check(ranks[i].Do(t.Context(), wccl.Barrier())) })
}

func TestCancellingACallAbortsAndTheOthersShrink(t *testing.T) {
	ranks := joinRanks(t, wccl.Device{})
	cause := errors.New("the client left")
	ctx, cancel := context.WithCancelCause(t.Context())
	time.AfterFunc(300*time.Millisecond, func() { cancel(cause) })
	err := ranks[1].Do(ctx, wccl.Recv(ranks[1].in, 0))
	for _, kind := range []error{wccl.ErrAborted, context.Canceled, cause} {
		wantError(t, err, kind, "aborted: the client left")
	}
	wantError(t, ranks[1].Err(), wccl.ErrAborted, "")
	wantValues(t, ranks[1].in, -1, -1, -1)

	inParallel(2, func(survivor int) {
		r := ranks[2*survivor]
		err := r.Do(t.Context(), wccl.AllReduce(r.in, r.first(3), wccl.Sum))
		wantError(t, err, wccl.ErrRemote, "rank 1")
		var failure *wccl.Error
		if !errors.As(err, &failure) || failure.Rank != 1 || errors.Is(err, wccl.ErrAborted) {
			t.Errorf("got %#v", err)
		}
		smaller := must(r.Shrink(t.Context(), []int{1}, nil))
		defer smaller.Close()
		check(smaller.Do(t.Context(), wccl.AllReduce(r.in, r.in, wccl.Sum)))
		wantValues(t, r.in, 101, 202, 303)
	})
}

func TestRanksThatDisagree(t *testing.T) {
	ranks := joinRanks(t, wccl.Device{})
	inParallel(3, func(i int) {
		values := ranks[i].first(1 + i/2)
		wantError(t, ranks[i].Do(t.Context(), wccl.AllReduce(values, values, wccl.Sum)), wccl.ErrMismatch, "all_reduce")
	})
}

func TestSplit(t *testing.T) {
	ranks := joinRanks(t, wccl.Device{})
	inParallel(3, func(i int) {
		r := ranks[i]
		part := must(r.Split(t.Context(), []int{5, -1, 5}[i], -i, nil))
		if (part == nil) != (i == 1) {
			t.Errorf("rank %d got %v", i, part)
		} else if part != nil {
			defer part.Close()
			check(part.Do(t.Context(), wccl.AllGather(r.in.Slice(0, 1), r.first(2))))
			wantValues(t, r.first(2), 100, 1)
		}
	})
}

func TestGrow(t *testing.T) {
	ranks, id := joinRanks(t, wccl.Device{}), must(wccl.NewUniqueID())
	wantError(t, errorOf(ranks[0].Grow(t.Context(), &id, 2, nil)), wccl.ErrInvalidArgument, "3 ranks to 2")
	inParallel(4, func(i int) {
		var grown *wccl.Communicator
		if i < 3 {
			grown = must(ranks[i].Grow(t.Context(), []*wccl.UniqueID{nil, &id, nil}[i], 4, nil))
		} else {
			grown = must(wccl.Join(t.Context(), id, 3, 4, wccl.Device{}, nil))
		}
		defer grown.Close()
		all := upload(wccl.Device{}, 0, 0, 0, 0)
		check(grown.Do(t.Context(), wccl.AllGather(upload(wccl.Device{}, int32(10+i)), all)))
		wantValues(t, all, 10, 11, 12, 13)
	})
}

func TestADeadlineEndsGrowing(t *testing.T) {
	ranks, id := joinRanks(t, cpu), must(wccl.NewUniqueID())
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	wantError(t, errorOf(ranks[0].Grow(ctx, &id, 4, nil)), context.DeadlineExceeded, "")
}

func TestALogCallbackGetsLinesAndMayPanic(t *testing.T) {
	joins := 0
	wccl.SetLogCallback(func(level slog.Level, message string) {
		if level == slog.LevelInfo && strings.HasPrefix(message, "rank 0 of 1 joined") {
			joins++
			panic("planted")
		}
	})
	for _, level := range []string{"info", "error"} {
		check(must(wccl.Local(t.Context(), []wccl.Device{cpu}, &wccl.Config{Log: level}))[0].Close())
	}
	wccl.SetLogCallback(nil)
	if joins != 1 {
		t.Errorf("got %d lines", joins)
	}
}
