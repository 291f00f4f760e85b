package ephemeraltest

import (
	"bytes"
	"fmt"
	"slices"
)

// checkCalls judges the Renew and Close calls of one generation.
func (h *history) checkCalls() *breach {
	opening := h.opening()
	var (
		firstClose, lastClose, last *call
		due, private                = opening.RenewAt, opening.Private
		// A retry has overlapped a Renew that was given up. From then on the server
		// cannot tell which answers the tracker has heeded.
		tangled bool
	)
	for _, c := range h.calls {
		if c.kind == reopenCall {
			continue
		}
		closes := c.kind == closeCall
		// The tracker may not have heard of a Renew that ends at the very time of the Close.
		heard := private
		if last != nil && last.outcome == Succeed && last.endedBefore(c) {
			due = last.next.RenewAt
			if last.next.Private != nil {
				private = last.next.Private
			}
			if !closes || last.end.time.Before(c.start.time) {
				heard = private
			}
		}
		if !closes && !c.intrudes && last != nil && last.abandonedDuring(c.start.time) {
			tangled = true
		}
		fresh := bytes.Equal(c.request.Private, private) || bytes.Equal(c.request.Private, heard) || tangled && h.issued(c.request.Private)

		var text string
		switch {
		case closes && lastClose != nil:
			text = h.objectToRetry(lastClose, c)
		case firstClose != nil && c.cancelledAtStart && c.start.time.Equal(firstClose.start.time):
			// The Renew was under way and got no grace, and the scheduler let Close pass it.
			continue
		case firstClose != nil:
			text = "renewed after its close"
		case !fresh:
			text = fmt.Sprintf("given the private data %q, and the latest is %q", c.request.Private, private)
		case closes:
			firstClose = c
		case tangled:
		case c.intrudes:
			text = "renewed while its last renewal is still running"
		case due.IsZero():
			text = "renewed although it asked for no renewal"
		case before(c.start.time, due) && (last == nil || last.outcome == Succeed):
			text = "renewed before it is due at " + h.recorder.offset(due)
		}
		switch {
		case text != "":
			return &breach{c.start, text}
		case closes:
			lastClose = c
		default:
			last = c
		}
	}
	return nil
}

// objectToRetry says why a Close may not follow the prior one, if it may not.
func (h *history) objectToRetry(prior, c *call) string {
	heard := !prior.timedOut()
	switch {
	case heard && !prior.endedBefore(c):
		return "closed again while its last Close is still running"
	case heard && prior.outcome == Succeed:
		return "closed twice"
	case heard && prior.failedFinally():
		return "closed again after a final failure"
	case !bytes.Equal(c.request.Private, prior.request.Private) && !h.rotatedTo(c.request.Private):
		return fmt.Sprintf("closed again with the private data %q in place of %q", c.request.Private, prior.request.Private)
	}
	return ""
}

// rotatedTo reports whether a Renew returned this private data.
func (h *history) rotatedTo(private []byte) bool {
	return private != nil && slices.ContainsFunc(h.calls, func(c *call) bool { return bytes.Equal(c.next.Private, private) })
}

func (h *history) issued(private []byte) bool {
	return bytes.Equal(private, h.opening().Private) || h.rotatedTo(private)
}

// checkReopens judges the Reopen calls, which are all in the first generation's history.
func (h *history) checkReopens() *breach {
	for _, c := range h.callsOf(reopenCall) {
		if c.intrudes {
			return &breach{c.start, "reopened while its last Reopen is still running"}
		}
		if h.allClosingBefore(c.start) {
			return &breach{c.start, "reopened after its close"}
		}
	}
	return nil
}

// allClosingBefore reports whether every generation so far had had a Close call
// at an earlier time. The latest alone would not tell: the tracker may have rejected it.
func (h *history) allClosingBefore(at moment) bool {
	for g := h.generationAt(at); ; g = g.generationAt(g.opened) {
		if closed := g.firstClose(); closed == nil || !closed.start.time.Before(at.time) {
			return false
		}
		if g == h.first {
			return true
		}
	}
}
