package main

import (
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"slices"
	"sync"
	"time"

	"wccl"
)

// A worker that has not reported for this long is shown as silent. The last one has no peer to miss it.
const silence = 5 * time.Second

type service struct {
	first     Assignment
	size      int
	vacancies chan struct{} // One for each worker that was lost after it had worked.

	mutex   sync.Mutex
	workers []Worker
}

func newService(size int) (*service, error) {
	if size < 1 {
		return nil, fmt.Errorf("-workers is %d, but must be at least 1", size)
	}
	id, err := wccl.NewUniqueID()
	first := Assignment{ID: id}
	for number := range size {
		first.Members = append(first.Members, number)
	}
	return &service{first: first, size: size, vacancies: make(chan struct{}, size)}, err
}

func (s *service) routes() http.Handler {
	routes := http.NewServeMux()
	routes.Handle("POST /join", endpoint(s, s.join))
	routes.Handle("POST /place", endpoint(s, s.place))
	routes.Handle("POST /check", endpoint(s, s.check))
	routes.Handle("POST /lost", endpoint(s, s.lost))
	routes.HandleFunc("GET /status", func(w http.ResponseWriter, _ *http.Request) { reply(w, s.status()) })
	routes.HandleFunc("GET /metrics", func(w http.ResponseWriter, _ *http.Request) { writeMetrics(w, s.status()) })
	return routes
}

// endpoint serves a function of JSON messages, which runs with the service locked.
func endpoint[Request any](s *service, handle func(Request) (any, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var request Request
		var response any
		err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<16)).Decode(&request)
		if err == nil {
			s.mutex.Lock()
			response, err = handle(request)
			s.mutex.Unlock()
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		reply(w, response)
	}
}

func reply(w http.ResponseWriter, response any) {
	w.Header().Set("Content-Type", "application/json")
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.Encode(response)
}

func (s *service) join(hello Hello) (any, error) {
	number := len(s.workers)
	if number-len(s.inState("lost")) >= s.size {
		return nil, fmt.Errorf("the group has its %d workers", s.size)
	}
	worker := Worker{Number: number, PID: hello.PID, State: "waiting"}
	if number < s.size {
		worker.State, worker.Rank, worker.Size, worker.assignment = "joining", number, s.size, &s.first
	}
	s.workers = append(s.workers, worker)
	return number, nil
}

func (s *service) place(number int) (any, error) {
	worker, err := s.worker(number)
	if err != nil {
		return nil, err
	}
	return worker.assignment, nil
}

func (s *service) inState(state string) (numbers []int) {
	for _, worker := range s.workers {
		if worker.State == state {
			numbers = append(numbers, worker.Number)
		}
	}
	return numbers
}

func (s *service) worker(number int) (*Worker, error) {
	if number < 0 || number >= len(s.workers) {
		return nil, fmt.Errorf("there is no worker %d", number)
	}
	return &s.workers[number], nil
}

func (s *service) check(check Check) (any, error) {
	worker, err := s.worker(check.Number)
	if err != nil || worker.State == "lost" {
		return nil, err
	}
	worker.State, worker.Rank, worker.Size = "healthy", slices.Index(check.Members, check.Number), len(check.Members)
	worker.Checks++
	worker.Seconds += check.Seconds
	worker.heard = time.Now()

	waiting := s.inState("waiting")
	if worker.Rank != 0 || len(waiting) == 0 {
		return nil, nil
	}
	id, err := wccl.NewUniqueID()
	if err != nil {
		return nil, err
	}
	newcomer := &s.workers[waiting[0]]
	newcomer.State, newcomer.assignment = "joining", &Assignment{id, append(check.Members, newcomer.Number)}
	return newcomer.assignment, nil
}

func (s *service) lost(loss Loss) (any, error) {
	worker, err := s.worker(loss.Number)
	if err != nil {
		return nil, err
	}
	if worker.State != "lost" {
		worker.State, worker.Error = "lost", loss.Error
		log.Printf("worker %d (pid %d) is lost", worker.Number, worker.PID)
		// Another like one that never worked would fail too, and so on for ever.
		if worker.Checks > 0 {
			s.vacancies <- struct{}{}
		}
	}
	return s.inState("lost"), nil
}

func (s *service) status() Status {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	status := Status{Workers: []Worker{}}
	count := map[string]int{"joining": max(s.size-len(s.workers), 0)}
	for _, worker := range s.workers {
		if worker.State == "healthy" && time.Since(worker.heard) > silence {
			worker.State = "silent"
		}
		status.Workers = append(status.Workers, worker)
		count[worker.State]++
	}
	switch {
	case count["healthy"] == s.size:
		status.State = "healthy"
	case count["joining"] > 0 && count["lost"] == 0:
		status.State = "joining"
	case count["healthy"] > 0:
		status.State = "degraded"
	default:
		status.State = "down"
	}
	return status
}
