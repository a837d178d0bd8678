package main

import (
	"time"

	"wccl"
)

// Workers are numbered as they come. A number stays when the group shrinks or grows.

// Hello is posted to /join, which answers with the worker's number. That is posted to /place until
// the answer is an Assignment.
type Hello struct{ PID int }

type Assignment struct {
	ID      wccl.UniqueID
	Members []int // The number of each rank's worker.
}

// Check is posted to /check after each all-reduce that gave the right sum. Rank 0 may get an
// Assignment back, whose last member is a newcomer to grow by.
type Check struct {
	Number  int
	Members []int
	Seconds float64
}

// Loss is posted to /lost, which answers with the numbers of all workers that are lost.
type Loss struct {
	Number int
	Error  string
}

// Status is what /status returns.
type Status struct {
	State   string   `json:"state"` // joining, healthy, degraded (some lost, the rest working) or down
	Workers []Worker `json:"workers"`
}

type Worker struct {
	Number  int     `json:"number"`
	PID     int     `json:"pid"`
	State   string  `json:"state"` // waiting, joining, healthy, silent or lost
	Rank    int     `json:"rank"`
	Size    int     `json:"size"`
	Checks  int     `json:"checks"`
	Seconds float64 `json:"check_seconds"`
	Error   string  `json:"error,omitempty"`

	assignment *Assignment
	heard      time.Time
}
