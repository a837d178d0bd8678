package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// The test binary is also the service and its workers.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && (os.Args[1] == "serve" || os.Args[1] == "work") {
		main()
		return
	}
	m.Run()
}

func startService(t *testing.T, workers int, flags ...string) (url string) {
	service := exec.Command(os.Args[0], "serve", "-port", "0", "-workers", fmt.Sprint(workers))
	service.Args = append(service.Args, flags...)
	service.Stderr = os.Stderr
	service.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	output, err := service.StdoutPipe()
	if err == nil {
		err = service.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		service.Process.Signal(syscall.SIGTERM)
		if err := service.Wait(); err != nil {
			t.Errorf("the service ended with %v", err)
		}
	})
	line, _ := bufio.NewReader(output).ReadString('\n')
	return strings.TrimSuffix(line, "/status\n")
}

func get(t *testing.T, url string) []byte {
	response, err := http.Get(url)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return body
}

// awaitGroup waits until just the workers in alive pass checks together, three more than before.
func awaitGroup(t *testing.T, url string, before Status, state string, alive ...int) (status Status) {
	t.Helper()
	wrong := func(worker Worker) bool {
		rank := slices.Index(alive, worker.Number)
		if rank < 0 {
			return worker.State != "lost"
		}
		checks := worker.Checks
		if worker.Number < len(before.Workers) {
			checks -= before.Workers[worker.Number].Checks
		}
		return worker.State != "healthy" || worker.Rank != rank || worker.Size != len(alive) || checks < 3
	}
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(interval / 2) {
		status = Status{}
		if err := json.Unmarshal(get(t, url+"/status"), &status); err != nil {
			t.Fatal(err)
		}
		if status.State == state && !slices.ContainsFunc(status.Workers, wrong) {
			return status
		}
	}
	t.Fatalf("workers %v never made a %s group: %+v", alive, state, status)
	return status
}

func kill(t *testing.T, workers ...Worker) {
	for _, worker := range workers {
		if err := syscall.Kill(worker.PID, syscall.SIGKILL); err != nil {
			t.Fatal(err)
		}
	}
}

func TestAKilledWorkerIsNamedAndTheRestContinue(t *testing.T) {
	url := startService(t, 4, "-replace=false")
	status := awaitGroup(t, url, Status{}, "healthy", 0, 1, 2, 3)

	kill(t, status.Workers[2])
	status = awaitGroup(t, url, status, "degraded", 0, 1, 3)
	lost := status.Workers[2]
	if !strings.Contains(lost.Error, "rank 2") || !strings.Contains(lost.Error, fmt.Sprint("pid ", lost.PID)) {
		t.Errorf("the error does not name rank 2 and pid %d: %s", lost.PID, lost.Error)
	}
	metrics := strings.Split(string(get(t, url+"/metrics")), "\n")
	for _, line := range []string{
		"# TYPE wccl_worker_checks_total counter",
		`wccl_worker_up{worker="2"} 0`,
		`wccl_worker_up{worker="3"} 1`,
		`wccl_worker_group_size{worker="3"} 3`,
	} {
		if !slices.Contains(metrics, line) {
			t.Errorf("no line %s in %q", line, metrics)
		}
	}

	kill(t, status.Workers[0])
	awaitGroup(t, url, status, "degraded", 1, 3)
}

func TestTwoWorkersKilledAtOnce(t *testing.T) {
	url := startService(t, 5, "-replace=false")
	status := awaitGroup(t, url, Status{}, "healthy", 0, 1, 2, 3, 4)
	kill(t, status.Workers[0], status.Workers[3])
	awaitGroup(t, url, status, "degraded", 1, 2, 4)
}

func TestALostWorkerIsReplaced(t *testing.T) {
	url := startService(t, 3)
	status := awaitGroup(t, url, Status{}, "healthy", 0, 1, 2)
	kill(t, status.Workers[1])
	status = awaitGroup(t, url, status, "healthy", 0, 2, 3)
	kill(t, status.Workers[0])
	awaitGroup(t, url, status, "healthy", 2, 3, 4)
}

func TestWorkersThatCannotJoinSayWhy(t *testing.T) {
	t.Setenv("WCCL_BACKEND", "hip")
	t.Setenv("HIP_VISIBLE_DEVICES", "-1")
	status := awaitGroup(t, startService(t, 2), Status{}, "down")
	if !strings.Contains(status.Workers[0].Error, "hip") {
		t.Errorf("got %+v", status)
	}
}

func TestAWorkerTooManyIsRefused(t *testing.T) {
	url := startService(t, 1)
	awaitGroup(t, url, Status{}, "healthy", 0)
	if err := work(t.Context(), url); err == nil || !strings.Contains(err.Error(), "has its 1 workers") {
		t.Errorf("got %v", err)
	}
}
