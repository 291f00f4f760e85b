// Package control lets other tflease commands of the same user reach a running
// hold or run, through a Unix socket in a private folder.
//
// A connection carries one [Request] and then any number of [Reply] values, each
// a line of JSON. The first reply is empty, and says that the request has arrived.
// A client of Exec also sends its command, as a [proc.Job], when that starts, and
// the zero value when it has ended.
package control

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/tflease/tflease/internal/host/proc"
)

// maxRequest is the size limit of a request, in bytes.
const maxRequest = 64 << 10

// Op says what a request asks for.
type Op string

// The requests, one for each command.
const (
	Status  Op = "status"
	Rotate  Op = "rotate"
	Release Op = "release"
	Exec    Op = "exec" // the values stay in use until the connection ends
)

// Request is what a client asks.
type Request struct {
	Op    Op       `json:"op"`
	Addrs []string `json:"addrs,omitempty"` // what to rotate; none for all
	Mask  bool     `json:"mask,omitempty"`  // Exec wants the secrets to mask
	JSON  bool     `json:"json,omitempty"`  // Release wants the log as JSON
}

// Reply is an answer, or for Exec also news of the values in use.
type Reply struct {
	Problems []Problem `json:"problems,omitempty"`

	// These answer Status.
	Healthy bool    `json:"healthy,omitempty"`
	Leases  []Lease `json:"leases,omitempty"`

	// This answers Release, and is ready to print.
	Log string `json:"log,omitempty"`

	// These answer Exec. JSON would alter a string that is not UTF-8.
	Set     [][]byte `json:"set,omitempty"`   // NAME=value
	Unset   []string `json:"unset,omitempty"` // globs of names
	Secrets [][]byte `json:"secrets,omitempty"`

	KillAfter time.Duration `json:"kill_after,omitempty"` // the holder's -kill-after
}

// Orphaned is the cause of the end of a handler's context, if its client has died
// while a command was running.
type Orphaned struct{ Command proc.Job }

func (Orphaned) Error() string { return "the client has died and left its command running" }

// awaitEnd reads what a client sends after its request until it has gone, and
// returns an Orphaned or nil.
func awaitEnd(r io.Reader) error {
	var last proc.Job
	lines := bufio.NewReader(io.LimitReader(r, maxRequest))
	for {
		line, err := lines.ReadBytes('\n')
		switch {
		case err != nil && last != proc.Job{} && !errors.Is(err, net.ErrClosed):
			return Orphaned{last}
		case err != nil:
			return nil
		}
		last = proc.Job{}
		if json.Unmarshal(line, &last) != nil {
			return nil
		}
	}
}

// Problem is an error or a warning. It holds no secret.
type Problem struct {
	Summary string `json:"summary"`
	Detail  string `json:"detail,omitempty"`
	Warning bool   `json:"warning,omitempty"`
}

// Lease describes one generation of an instance's lease, without its value.
type Lease struct {
	Address    string    `json:"address"`
	State      string    `json:"state"`
	Generation int       `json:"generation"`
	RenewAt    time.Time `json:"renew_at,omitzero"`
	ExpiresAt  time.Time `json:"expires_at,omitzero"`
	LastError  string    `json:"last_error,omitempty"`
}

// Refusal is the reply that says why a request was not carried out.
func Refusal(summary, detail string) Reply {
	return Reply{Problems: []Problem{{Summary: summary, Detail: detail}}}
}

// readRequest reads at most maxRequest bytes. Its errors quote none of them.
func readRequest(r io.Reader) (Request, error) {
	line, err := bufio.NewReader(io.LimitReader(r, maxRequest)).ReadBytes('\n')
	switch {
	case err != nil && len(line) == maxRequest:
		return Request{}, fmt.Errorf("it is longer than %d KiB", maxRequest>>10)
	case err != nil:
		return Request{}, errors.New("it did not arrive whole")
	}
	var req Request
	if json.Unmarshal(line, &req) != nil {
		return Request{}, errors.New("it is not a request in JSON")
	}
	switch req.Op {
	case Status, Rotate, Release, Exec:
		return req, nil
	}
	return Request{}, errors.New("it asks for something that this version of tflease does not know")
}
