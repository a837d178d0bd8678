package main

import "wccl"

// A worker's number is its first rank, and stays when the group shrinks.

// Hello is posted to /join, which answers with an Assignment.
type Hello struct{ PID int }

type Assignment struct {
	ID           wccl.UniqueID
	Number, Size int
}

// Check is posted to /check after each all-reduce that gave the right sum.
type Check struct {
	Number, Rank, Size int
	Seconds            float64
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
	State   string  `json:"state"` // joining, healthy, silent or lost
	Rank    int     `json:"rank"`
	Size    int     `json:"size"`
	Checks  int     `json:"checks"`
	Seconds float64 `json:"check_seconds"`
	Error   string  `json:"error,omitempty"`
}
