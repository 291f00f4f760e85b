package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/internal/cli/control"
	"github.com/tflease/tflease/internal/cli/report"
)

// exitUnhealthy is the exit status of a status that found a lease not live.
const exitUnhealthy = 1

// Status prints the leases of a hold or a run, and returns the exit status.
func Status(opts Options) int {
	reply, diags := askOnce(opts, control.Request{Op: control.Status})
	if status := conclude(opts, reply, diags, ""); status != 0 {
		return status
	}
	text := leaseTable(reply.Leases)
	if opts.JSON {
		encoded, _ := json.Marshal(struct { // it was just decoded
			Healthy bool            `json:"healthy"`
			Leases  []control.Lease `json:"leases"`
		}{reply.Healthy, append([]control.Lease{}, reply.Leases...)})
		text = report.EscapeJSON(string(encoded)) + "\n"
	}
	if status := Print(opts, text); status != 0 || reply.Healthy {
		return status
	}
	return exitUnhealthy
}

func leaseTable(leases []control.Lease) string {
	when := func(at time.Time) string {
		if at.IsZero() {
			return "-"
		}
		return report.FromNow(at)
	}
	var b strings.Builder
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "ADDRESS\tSTATE\tGENERATION\tRENEWS\tEXPIRES\tLAST ERROR")
	for _, l := range leases {
		expires := when(l.ExpiresAt)
		if !l.ExpiresAt.IsZero() && time.Since(l.ExpiresAt) > 0 {
			expires = "expired"
		}
		fmt.Fprintf(w, "%s\t%s\t%d\t%s\t%s\t%s\n",
			report.Escape(l.Address), l.State, l.Generation, when(l.RenewAt), expires, cmp.Or(report.Escape(l.LastError), "-"))
	}
	_ = w.Flush() // to memory
	return b.String()
}

// Rotate has a hold or a run replace the leases at addrs, or all, and returns the
// exit status.
func Rotate(opts Options, addrs []string) int {
	reply, diags := askOnce(opts, control.Request{Op: control.Rotate, Addrs: addrs})
	return conclude(opts, reply, diags, "The successors are in use")
}

// Release ends a hold, and returns the exit status.
func Release(opts Options) int {
	reply, diags := askOnce(opts, control.Request{Op: control.Release, JSON: opts.JSON})
	return conclude(opts, reply, diags, "All leases are closed")
}

// conclude reports how a request went, and returns the exit status.
func conclude(opts Options, reply control.Reply, diags hcl.Diagnostics, success string) int {
	out := newReporter(opts)
	defer out.Flush()
	out.Replay(reply.Log)
	out.Diagnostics(diags, nil)
	if diags.HasErrors() {
		return ExitError
	}
	if success != "" {
		out.Info(success)
	}
	return 0
}

func askOnce(opts Options, req control.Request) (control.Reply, hcl.Diagnostics) {
	call, reply, diags := ask(opts, req)
	if call != nil {
		call.Close()
	}
	return reply, diags
}

// ask sends req to the process that opts name, and waits for its first reply, whose
// problems are among the diagnostics. So are the notes of holders that have ended.
// The caller closes the call, unless it is nil.
func ask(opts Options, req control.Request) (call *control.Call, reply control.Reply, diags hcl.Diagnostics) {
	asked := time.Now()
	owner, diags := findOwner(opts, req.Op == control.Exec || req.Op == control.Release)
	if !diags.HasErrors() {
		call, reply, diags = askOwner(owner, req)
	}
	switch {
	case diags.HasErrors():
		return call, reply, append(diags, readNotes(opts, 0, asked, req.Op == control.Release)...)
	case req.Op == control.Status, req.Op == control.Release:
		diags = readNotes(opts, owner.PID, asked, req.Op == control.Release)
	}
	return call, reply, append(diags, diagnostics(reply.Problems)...)
}

// askOwner returns an error only if there is no reply.
func askOwner(owner control.Owner, req control.Request) (*control.Call, control.Reply, hcl.Diagnostics) {
	call, err := owner.Ask(req)
	if err != nil {
		return nil, control.Reply{}, errorf("Cannot reach the holder", "Process %d: %v.", owner.PID, err)
	}
	reply, err := call.Next()
	if err != nil {
		return call, reply, errorf("No answer from the holder", "Process %d ended before it had answered. Its guardian closes any leases that it left.", owner.PID)
	}
	return call, reply, nil
}

func diagnostics(problems []control.Problem) hcl.Diagnostics {
	var diags hcl.Diagnostics
	for _, p := range problems {
		d := &hcl.Diagnostic{Severity: hcl.DiagError, Summary: p.Summary, Detail: p.Detail}
		if p.Warning {
			d.Severity = hcl.DiagWarning
		}
		diags = append(diags, d)
	}
	return diags
}

// criterion returns, in words and as a test, which process opts name: the one with the
// name of -name or, without that, the configuration's folder.
func criterion(opts Options) (words string, matches func(control.Owner) bool) {
	if opts.Name != "" {
		return "with -name=" + opts.Name, func(o control.Owner) bool { return o.Called(opts.Name) }
	}
	dir := control.Canonical(opts.Request.Dir)
	return "for the configuration in " + dir, func(o control.Owner) bool { return o.Dir == dir }
}

// findOwner returns the one running process that opts name.
func findOwner(opts Options, holdersOnly bool) (control.Owner, hcl.Diagnostics) {
	sought, matches := criterion(opts)
	all, err := control.List(matches)
	if err != nil {
		return control.Owner{}, errorf("Cannot look for a holder", "%v.", err)
	}
	found := slices.DeleteFunc(slices.Clone(all), func(o control.Owner) bool { return !matches(o) || holdersOnly && !o.Holder })
	switch {
	case len(found) == 1:
		return found[0], nil
	case len(found) > 1:
		return control.Owner{}, errorf("More than one holder", "There are %d %s. Choose one:\n\n%s", len(found), sought, choices(found))
	case len(all) == 0:
		place, _ := control.Place() // List has found it
		return control.Owner{}, errorf("No holder", "There is none %s, nor any other of yours with a socket in %s. Start one with \"tflease hold\".", sought, place)
	}
	return control.Owner{}, errorf("No holder", "There is none %s. These are running, but a run serves only status and rotate:\n\n%s", sought, choices(all))
}

func choices(owners []control.Owner) string {
	var b strings.Builder
	for _, o := range owners {
		command := "run"
		if o.Holder {
			command = "hold"
		}
		fmt.Fprintf(&b, "  -name=%s  (tflease %s in %s, process %d)\n", cmp.Or(o.Name, strconv.Itoa(o.PID)), command, o.Dir, o.PID)
	}
	return b.String()
}

// HolderNames returns what -name may be given to reach a running hold or run.
func HolderNames() []string {
	owners, _ := control.List(func(control.Owner) bool { return false }) // then there is nothing to offer
	var names []string
	for _, o := range owners {
		names = append(names, cmp.Or(o.Name, strconv.Itoa(o.PID)))
	}
	return names
}
