package cli

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/internal/cli/control"
	"github.com/tflease/tflease/internal/cli/report"
	"github.com/tflease/tflease/internal/host/proc"
	"github.com/tflease/tflease/internal/leaf/diag"
)

// orphanPoll is how often a holder looks at the command of an exec that has died.
const orphanPoll = 100 * time.Millisecond

// lend gives the current values to a command of exec, and keeps their leases open
// until it has ended.
func (j *job) lend(ctx context.Context, mask bool, send func(control.Reply)) {
	b := new(borrower)
	var paths map[string]string
	if !j.await(ctx, func() bool {
		if j.written != nil {
			b.update, paths, j.borrowers[b] = j.written, j.written.paths, true
		}
		return b.update != nil
	}) {
		send(control.Reply{Problems: problems(closingDown())})
		return
	}
	defer j.change(func() { j.removeBorrower(b) })
	leases := j.engine.Leases()
	j.mu.Lock()
	generations := b.update.generations // read second, as they may move on before their leases are released
	j.mu.Unlock()
	if addr, lost := generations.Lost(leases); lost {
		send(control.Refusal("Lease lost", addr.String()+` is lost, and there are no new values yet. "tflease status" says why.`))
		return
	}

	reply := control.Reply{Set: toBytes(b.update.settings.Environment(nil, paths)), Unset: j.withheld(), KillAfter: j.opts.KillAfter}
	for name := range b.update.settings {
		reply.Unset = append(reply.Unset, literalGlob(name)) // for those that are null
	}
	if mask {
		reply.Secrets = toBytes(b.update.secrets())
	}
	send(reply)
	j.keepInformed(ctx, b, mask, send)
	if orphan, ok := errors.AsType[control.Orphaned](context.Cause(ctx)); ok {
		j.awaitOrphan(orphan.Command)
	}
}

// awaitOrphan returns when the guardian of an exec that has died has ended its
// command, whose shutdown handler may need the leases.
func (j *job) awaitOrphan(command proc.Job) {
	limit := time.Now().Add(j.opts.KillAfter)
	for j.life.Err() == nil && time.Now().Before(limit) && (command.Root.Running() || len(command.Members()) > 0) {
		time.Sleep(orphanPoll)
	}
}

// keepInformed tells a borrower of new secrets, and of the end of its leases.
func (j *job) keepInformed(ctx context.Context, b *borrower, mask bool, send func(control.Reply)) {
	newest, warned := b.update, false
	var ended []addrs.AbsResourceInstance
	for j.await(ctx, func() bool {
		news := j.latest != newest || len(b.ended) > 0
		newest, ended, b.ended = j.latest, b.ended, nil
		return news
	}) {
		var reply control.Reply
		if mask {
			reply.Secrets = toBytes(slices.Concat(b.update.secrets(), newest.secrets())) // a masker forgets what is not repeated
		}
		// The command's files follow the holder's, so once a lease has a successor,
		// only a variable can be left behind.
		outdated := strings.Join(b.update.settings.Outdated(newest.settings), ", ")
		needed := slices.IndexFunc(ended, func(addr addrs.AbsResourceInstance) bool {
			return newest == b.update || outdated != "" && j.engine.Uses(addr).Variable
		})
		switch {
		case needed >= 0:
			reply.Problems = problems(errorf("Lease lost", "The lease of %s that the command was started with has ended.", ended[needed]))
		case outdated != "" && !warned && !newest.oldExpiry.IsZero():
			warned = true
			reply.Problems = problems(diag.Warningf(nil, "Lease ending",
				"The command still has the old value of %s, whose lease expires %s. A variable cannot change; a -file can.", outdated, report.FromNow(newest.oldExpiry)))
		}
		send(reply)
	}
}

// literalGlob returns the glob that matches only name.
func literalGlob(name string) string {
	return strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`).Replace(name)
}

func toBytes(texts []string) [][]byte {
	list := make([][]byte, len(texts))
	for i, text := range texts {
		list[i] = []byte(text)
	}
	return list
}
