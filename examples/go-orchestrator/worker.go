package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"time"

	"wccl"
)

const (
	interval = 100 * time.Millisecond
	// A worker that is alive but this late counts as lost.
	patience = 30 * time.Second
)

var config = &wccl.Config{Timeout: patience}

type worker struct {
	service string
	number  int
	comm    *wccl.Communicator
	members []int // The number of each rank's worker.
	value   *wccl.Buffer[int64]
}

func work(ctx context.Context, service string) error {
	w := worker{service: service}
	if err := w.post(ctx, "/join", Hello{os.Getpid()}, &w.number); err != nil {
		return err
	}
	if err := w.run(ctx); err != nil {
		// No peer may be there to tell the service. If that is gone too, there is nobody to tell.
		_ = w.post(ctx, "/lost", Loss{w.number, err.Error()}, nil)
		return fmt.Errorf("worker %d: %w", w.number, err)
	}
	return nil
}

func (w *worker) run(ctx context.Context) error {
	if err := w.join(ctx); err != nil {
		return err
	}
	defer func() { w.comm.Close() }()
	for ; ctx.Err() == nil; time.Sleep(interval) {
		offer, err := w.check(ctx)
		if err == nil {
			err = w.grow(ctx, offer)
		}
		if err != nil {
			if err := w.shrink(ctx, err); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *worker) join(ctx context.Context) error {
	var given *Assignment
	for ; given == nil; time.Sleep(interval) {
		if err := w.post(ctx, "/place", w.number, &given); err != nil {
			return err
		}
	}
	w.members = given.Members
	devices, err := wccl.DeviceCount(wccl.Auto)
	if err != nil {
		return err
	}
	device := wccl.Device{Index: w.number % max(devices, 1)}
	if w.value, err = wccl.NewBuffer[int64](device, 1); err != nil {
		return err
	}
	w.comm, err = wccl.Join(ctx, given.ID, slices.Index(w.members, w.number), len(w.members), device, config)
	return err
}

// check adds up a value of each member's own, and reports if the sum is right.
func (w *worker) check(ctx context.Context) (offer *Assignment, err error) {
	valueOf := func(number int) int64 { return int64(number+1) * int64(number+1) }
	var want int64
	for _, member := range w.members {
		want += valueOf(member)
	}
	start := time.Now()
	sum, err := w.sum(ctx, valueOf(w.number))
	if err != nil {
		return nil, err
	}
	if sum != want {
		return nil, fmt.Errorf("the sum over workers %v is %d, not %d", w.members, sum, want)
	}
	err = w.post(ctx, "/check", Check{w.number, w.members, time.Since(start).Seconds()}, &offer)
	return offer, err
}

func (w *worker) sum(ctx context.Context, own int64) (int64, error) {
	values := []int64{own}
	if err := w.value.CopyFrom(values); err != nil {
		return 0, err
	}
	if err := w.comm.Do(ctx, wccl.AllReduce(w.value, w.value, wccl.Sum)); err != nil {
		return 0, err
	}
	err := w.value.CopyTo(values)
	return values[0], err
}

// grow takes in a newcomer, if rank 0 has been offered one. The others hear its number by a sum, in
// which 0 is nobody: worker 0 is among the first.
func (w *worker) grow(ctx context.Context, offer *Assignment) error {
	var id *wccl.UniqueID
	var offered int
	if offer != nil {
		id, offered = &offer.ID, offer.Members[len(w.members)]
	}
	newcomer, err := w.sum(ctx, int64(offered))
	if err != nil || newcomer == 0 {
		return err
	}
	larger, err := w.comm.Grow(ctx, id, len(w.members)+1, config)
	var failure *wccl.Error
	if errors.As(err, &failure) && failure.Rank >= len(w.members) {
		return w.post(ctx, "/lost", Loss{int(newcomer), failure.Message}, nil)
	} else if err != nil {
		return err
	}
	w.comm.Close()
	w.comm, w.members = larger, append(w.members, int(newcomer))
	return nil
}

// shrink carries on without the rank that a failure blames, and returns any other failure. If
// shrinking fails because more have died, it goes round again.
func (w *worker) shrink(ctx context.Context, err error) error {
	for range w.members {
		var failure *wccl.Error
		gone := errors.Is(err, wccl.ErrRemote) || errors.Is(err, wccl.ErrTimeout)
		if !gone || !errors.As(err, &failure) || failure.Rank < 0 {
			break
		}
		var lost, excluded, members []int
		if err := w.post(ctx, "/lost", Loss{w.members[failure.Rank], failure.Message}, &lost); err != nil {
			return err
		}
		if slices.Contains(lost, w.number) {
			return errors.New("the others went on without it")
		}
		for rank, member := range w.members {
			if slices.Contains(lost, member) {
				excluded = append(excluded, rank)
			} else {
				members = append(members, member)
			}
		}
		var smaller *wccl.Communicator
		if smaller, err = w.comm.Shrink(ctx, excluded, config); err == nil {
			w.comm.Close()
			w.comm, w.members = smaller, members
			break
		}
	}
	return err
}

func (w *worker) post(ctx context.Context, path string, message, answer any) error {
	body, err := json.Marshal(message)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, w.service+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if body, err = io.ReadAll(response.Body); err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the service refused %s: %s", path, bytes.TrimSpace(body))
	}
	return json.Unmarshal(body, &answer)
}
