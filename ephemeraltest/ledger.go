package ephemeraltest

import (
	"fmt"
	"regexp"
	"slices"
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
	// ahead of a Renew.
	staleWarning = "Renewal still running at close"

	// omittedPrefix begins the summary of what stands for the diagnostics beyond the cap.
	omittedPrefix = "Further "
)

var (
	// closeErrors are the summaries of the tracker's own errors about a Close.
	closeErrors = []string{"Close timed out", "Close crashed"}

	showsSecret = regexp.MustCompile(secretValue + "|" + privatePrefix + "[0-9]")
	foldedCount = regexp.MustCompile(`This happened ([0-9]+) times\.`)
)

// A message stands for the diagnostics that the tracker may fold into one.
type message struct{ addr, summary string }

// A balance says how often a message is to be reported, and how often it was.
type balance struct {
	least, most, reported int
}

// A ledger sets what the leases returned against what the runtime reports.
type ledger struct {
	balances  map[message]*balance
	messages  []message // the keys of balances, in a fixed order
	addrs     map[string]bool
	summaries map[string]bool
	failed    map[string]bool // the addresses with an error; "" for one that names none
}

func (r *Recorder) newLedger() *ledger {
	l := &ledger{balances: map[message]*balance{}, addrs: map[string]bool{}, summaries: map[string]bool{}, failed: map[string]bool{}}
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
		heard := len(distinct) < distinctCap && h.adopted()
		for _, c := range h.calls {
			for _, d := range c.diags {
				b := l.balance(message{h.addr.String(), d.Summary})
				b.most++
				if heard && h.surelyAwaited(c) {
					b.least++
				}
			}
		}
		if heard && h.staleClose() != nil {
			l.balance(message{h.addr.String(), staleWarning}).least++
		}
	}
}

// surelyAwaited reports whether the tracker waited for c. Other calls may have
// been abandoned, which only its options could tell.
func (h *history) surelyAwaited(c *call) bool {
	if c.outcome == interrupted || !c.ended() {
		return false
	}
	if c.kind == closeCall {
		return c.end.time.Sub(c.start.time) <= dependentDelay && !c.timedOut()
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
	closed, last := h.firstClose(), h.lastCall(renewCall)
	if closed != nil && last != nil && last.next.Private != nil && last.end.time.After(closed.start.time) {
		return closed
	}
	return nil
}

// enter takes in what the runtime reports, and returns an error for each
// diagnostic that shows a secret.
func (l *ledger) enter(diags hcl.Diagnostics) (errs []error) {
	counted, uncounted := map[string]int{}, map[string]int{} // by summary, those that name no address
	for _, d := range diags {
		if d == nil {
			continue
		}
		addr, count, scripted := l.recognise(d)
		aboutLease := addr != "" || l.summaries[d.Summary] || slices.Contains(closeErrors, d.Summary) || strings.HasPrefix(d.Summary, omittedPrefix)
		if aboutLease && d.Severity != hcl.DiagWarning {
			l.failed[addr] = true
		}
		if strings.HasPrefix(d.Summary, omittedPrefix) && !l.summaries[d.Summary] {
			l.forgive(addr)
		}
		if addr == "" && !l.summaries[d.Summary] {
			continue
		}
		if showsSecret.MatchString(d.Summary + "\n" + d.Detail) {
			prefix := strings.TrimPrefix(addr+": ", ": ")
			errs = append(errs, fmt.Errorf("%sthe diagnostic %q shows its value or private data", prefix, d.Summary))
		}
		switch b := l.balances[message{addr, d.Summary}]; {
		case addr == "" && count > 1:
			counted[d.Summary] += count
		case addr == "":
			uncounted[d.Summary]++
		case b != nil && (scripted || d.Summary == staleWarning):
			b.reported += count
		}
	}
	l.allot(counted, uncounted)
	return errs
}

// hasError reports whether the runtime shows an error that may be about h.
func (l *ledger) hasError(h *history) bool { return l.failed[h.addr.String()] || l.failed[""] }

// forgive lets any message of addr be missing, or of any address if addr is empty.
func (l *ledger) forgive(addr string) {
	for m, b := range l.balances {
		if addr == "" || m.addr == addr {
			b.least = 0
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

// allot shares out the diagnostics that name no address, in the way that is
// kindest to the runtime. One that gives no count may have lost it with its
// Extra, and so pays a lease in full.
func (l *ledger) allot(counted, uncounted map[string]int) {
	bySummary := map[string][]*balance{}
	for _, m := range l.messages {
		bySummary[m.summary] = append(bySummary[m.summary], l.balances[m])
	}
	for summary, balances := range bySummary {
		excess := counted[summary] + uncounted[summary]
		for _, b := range balances {
			excess -= max(b.most-b.reported, 0)
		}
		slices.SortStableFunc(balances, func(a, b *balance) int { return b.owed() - a.owed() })
		for i, b := range balances {
			paid := b.owed()
			if i >= uncounted[summary] {
				paid = min(paid, counted[summary])
				counted[summary] -= paid
			}
			b.reported += paid
		}
		if b := balances[0]; excess > 0 {
			b.reported = max(b.reported, b.most) + excess
		}
	}
}

func (b *balance) owed() int { return max(b.least-b.reported, 0) }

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
