package ephemeraltest

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/ephemeral"
)

const (
	// distinctCap is how many distinct diagnostics of an address the tracker
	// keeps at the least, before it only counts them.
	distinctCap = 16

	// staleWarning is the summary of the tracker's warning that a Close went
	// ahead of a Renew (C10).
	staleWarning = "Renewal still running at close"

	// lateWarning is the summary of its warning that a close has stopped waiting
	// for a successor, and so for the Close of that successor (P6).
	lateWarning = "Replacement still running at close"

	// omittedPrefix begins the summary of what stands for the diagnostics beyond the cap.
	omittedPrefix = "Further "
)

var (
	showsSecret = regexp.MustCompile(secretValue + "|" + privatePrefix + "[0-9]")
	foldedCount = regexp.MustCompile(`This happened ([0-9]+) times\.`)
)

// A message stands for the diagnostics that the tracker may fold into one.
type message struct{ addr, summary string }

// A balance says how often a message is to be reported, and how often it was.
type balance struct {
	least, most, reported int
	late                  int // the part of least that lateWarning excuses
}

// A ledger sets what the leases returned against what the runtime reports.
type ledger struct {
	balances  map[message]*balance
	messages  []message // the keys of balances, in a fixed order
	addrs     map[string]bool
	summaries map[string]bool
}

func (r *Recorder) newLedger() *ledger {
	l := &ledger{balances: map[message]*balance{}, addrs: map[string]bool{}, summaries: map[string]bool{}}
	for _, h := range r.leases {
		if h.instance.generation == 0 {
			l.addrs[h.addr.String()] = true
			l.expect(h)
		}
	}
	return l
}

func (l *ledger) balance(m message) *balance {
	if l.balances[m] == nil {
		l.balances[m], l.messages, l.summaries[m.summary] = &balance{}, append(l.messages, m), true
	}
	return l.balances[m]
}

// expect enters what first and its successors returned.
func (l *ledger) expect(first *history) {
	generations := append([]*history{first}, first.successors...)
	distinct := map[string]bool{}
	for _, h := range generations {
		for _, c := range h.calls {
			for _, d := range c.diags {
				distinct[d.Summary] = true
			}
		}
	}
	for _, h := range generations {
		// A successor that comes after the tracker's Close is closed with nobody to tell.
		heard := len(distinct) < distinctCap && (h == first || first.surelyAdopted(h))
		late := h != first && h == generations[len(generations)-1] && h.closedOnArrival()
		for _, c := range h.calls {
			for _, d := range c.diags {
				b := l.balance(message{h.addr.String(), d.Summary})
				b.most++
				if heard && h.surelyAwaited(c) {
					b.least++
					if late {
						b.late++
					}
				}
			}
		}
		if heard && h.staleClose() != nil {
			l.balance(message{h.addr.String(), staleWarning}).least++
		}
	}
}

// surelyAdopted reports whether the tracker was still in charge of h's address
// when it got the given successor.
func (h *history) surelyAdopted(successor *history) bool {
	closed := h.generationAt(moment{seq: successor.openedSeq}).firstClose()
	return closed != nil && successor.instance.opened.Before(closed.start.time)
}

// closedOnArrival reports whether h's Close began as soon as h was opened.
func (h *history) closedOnArrival() bool {
	closed := h.firstClose()
	return closed != nil && closed.start.time.Equal(h.instance.opened)
}

// surelyAwaited reports whether the tracker waited for c. Other calls may have
// been abandoned, which only its options could tell.
func (h *history) surelyAwaited(c *call) bool {
	if c.outcome == interrupted {
		return false
	}
	if c.kind == closeCall {
		return c.end.time.Equal(c.start.time) && !c.timedOut()
	}
	closed := h.firstClose()
	if c.kind == reopenCall {
		closed = h.generationAt(c.start).firstClose()
	}
	return closed != nil && c.end.time.Before(closed.start.time)
}

// staleClose returns the Close call, if a Renew that was running at its start
// went on to return new private data.
func (h *history) staleClose() *call {
	closed, last := h.firstClose(), h.lastRenew()
	if closed != nil && last != nil && last.next.Private != nil && last.end.time.After(closed.start.time) {
		return closed
	}
	return nil
}

// enter takes in what the runtime reports, and returns an error for each
// diagnostic that shows a secret.
func (l *ledger) enter(diags hcl.Diagnostics) (errs []error) {
	unaddressed := map[string]int{}
	for _, d := range diags {
		if d == nil {
			continue
		}
		addr, count, scripted := l.recognise(d)
		if strings.HasPrefix(d.Summary, omittedPrefix) && !l.summaries[d.Summary] {
			l.forgive(addr)
		}
		if d.Summary == lateWarning {
			l.forgiveLate(addr)
		}
		if addr == "" && !l.summaries[d.Summary] {
			continue
		}
		if showsSecret.MatchString(d.Summary + "\n" + d.Detail) {
			prefix := strings.TrimPrefix(addr+": ", ": ")
			errs = append(errs, fmt.Errorf("%sthe diagnostic %q shows its value or private data", prefix, d.Summary))
		}
		if addr == "" {
			unaddressed[d.Summary] += count
		} else if b := l.balances[message{addr, d.Summary}]; b != nil && (scripted || d.Summary == staleWarning) {
			b.reported += count
		}
	}
	l.allot(unaddressed)
	return errs
}

// forgive lets any message of addr be missing, or of any address if addr is empty.
func (l *ledger) forgive(addr string) {
	for m, b := range l.balances {
		if addr == "" || m.addr == addr {
			b.least, b.late = 0, 0
		}
	}
}

// forgiveLate is like forgive, but only for what the Close of an unused last successor returned.
func (l *ledger) forgiveLate(addr string) {
	for m, b := range l.balances {
		if addr == "" || m.addr == addr {
			b.least, b.late = b.least-b.late, 0
		}
	}
}

// recognise returns the address that d is about, if it tells, how many
// occurrences it stands for, and whether it may come from a script.
func (l *ledger) recognise(d *hcl.Diagnostic) (addr string, count int, scripted bool) {
	if extra, _ := hcl.DiagnosticExtra[*ephemeral.DiagnosticExtra](d); extra != nil {
		return extra.Addr.String(), max(extra.Count, 1), extra.Kind == ephemeral.FaultProvider
	}
	count = 1
	for _, match := range foldedCount.FindAllStringSubmatch(d.Detail, -1) {
		count, _ = strconv.Atoi(match[1]) // a number too large gives the largest
	}
	// An instance key may itself hold ": ", so each place is tried.
	for part := range strings.SplitAfterSeq(d.Detail, ": ") {
		addr += part
		if candidate := strings.TrimSuffix(addr, ": "); l.addrs[candidate] {
			return candidate, count, true
		}
	}
	return "", count, true
}

// allot shares out the diagnostics that name no address: first to the leases
// that are owed them, then to those that may have them, and the rest as doubles.
func (l *ledger) allot(counts map[string]int) {
	for _, room := range []func(*balance) int{
		func(b *balance) int { return b.least - b.reported },
		func(b *balance) int { return b.most - b.reported },
		func(*balance) int { return math.MaxInt },
	} {
		for _, m := range l.messages {
			b := l.balances[m]
			n := min(counts[m.summary], max(room(b), 0))
			b.reported += n
			counts[m.summary] -= n
		}
	}
}

func (l *ledger) check(h *history) *breach {
	for _, c := range h.calls {
		for _, d := range c.diags {
			switch b := l.balances[message{h.addr.String(), d.Summary}]; {
			case b.reported < b.least:
				return &breach{c.end, fmt.Sprintf("the diagnostic %q is lost (returned %d, reported %d)", d.Summary, b.least, b.reported)}
			case b.reported > b.most:
				return &breach{c.end, fmt.Sprintf("the diagnostic %q is doubled (returned %d, reported %d)", d.Summary, b.most, b.reported)}
			}
		}
	}
	if closed, b := h.staleClose(), l.balances[message{h.addr.String(), staleWarning}]; closed != nil && b != nil && b.reported < b.least {
		return &breach{closed.start, "closed with stale private data, and no warning says so"}
	}
	return nil
}
