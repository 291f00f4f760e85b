package cli

import (
	"context"
	"errors"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/cli/control"
	"github.com/tflease/tflease/internal/cli/environ"
	"github.com/tflease/tflease/internal/run"
)

// A job is what run and hold share. It opens the leases, follows their values
// through each replacement, closes old generations once nobody needs them, and
// answers on the control socket.
//
// How the values reach their user differs. Each command waits in awaitUpdate,
// passes the update on in its own way, and calls delivered or undelivered.
type job struct {
	*session
	holder  bool
	command []string // with its arguments; a holder may have none

	life     context.Context // ends when the values are no longer wanted
	end      context.CancelFunc
	owner    control.Owner   // how clients know this process
	server   *control.Server // nil if there is no socket
	finished chan struct{}   // closed when the session has closed its leases
	released atomic.Bool     // a client has asked for the end
	detached atomic.Bool     // nobody reads the log any more
	endings  endings

	mu      sync.Mutex
	changed *sync.Cond // tells of every change to the fields below

	latest  *update // nil until the leases are open
	written *update // what the files hold
	inUse   *update // what the user was last given
	started *update // what the environment of run's command holds
	delivery
	reliance
	retirement
}

// An update is a set of values that differs from the one before.
type update struct {
	version  int // counts from 0
	settings environ.Settings
	targets  []cty.Value // of the -target instances
	secrets  func() []string

	// oldExpiry is when the leases that it replaces expire; zero if unknown.
	oldExpiry time.Time
	// These two are guarded by job.mu.
	generations run.Generations
	paths       map[string]string // of its files, by variable
}

func (u *update) equal(other *update) bool {
	return u.settings.Equal(other.settings) && slices.EqualFunc(u.targets, other.targets, cty.Value.RawEquals)
}

// isFrom reports whether u, which may be nil, has the values of g. It is called
// with job.mu held.
func (u *update) isFrom(g generation) bool {
	return u != nil && u.generations[g.addr] == g.number
}

func newJob(s *session, command []string) *job {
	j := &job{session: s, command: command, finished: make(chan struct{})}
	j.life, j.end = context.WithCancel(context.Background())
	j.changed = sync.NewCond(&j.mu)
	j.borrowers, j.rotating = map[*borrower]bool{}, map[addrs.AbsResourceInstance]bool{}
	j.ended = map[generation]bool{}
	s.observer = j.observe
	return j
}

// carryOut opens the leases, calls use, closes them, and returns the exit status.
func (j *job) carryOut(use func()) int {
	j.useEngine(func() {
		defer j.endings.stop()
		defer j.end()
		if j.listen() && j.prepareFiles() && j.open() {
			use()
		}
	})
	j.leaveNote() // before the socket goes, so that a client finds one or the other
	close(j.finished)
	if j.server != nil {
		if err := j.server.Close(); err != nil {
			j.out.Notice("Could not remove the control socket: %v", err)
		}
	}
	return j.exit()
}

// listen opens the control socket. A run that has no name can do without.
func (j *job) listen() bool {
	owner := control.Owner{PID: os.Getpid(), Holder: j.holder, Dir: control.Canonical(j.opts.Request.Dir), Name: j.opts.Name}
	var err error
	j.owner = owner
	j.server, err = control.Listen(owner, j.serve)
	switch {
	case owner.Name == "" && (!j.holder || errors.Is(err, errors.ErrUnsupported)):
		return true
	case err != nil:
		return j.report(errorf("Cannot open the control socket", "%v.", err))
	}
	// Of two that start together, the later to listen is sure to see the other.
	rival := func(o control.Owner) bool { return owner.Name != "" && o.Name == owner.Name && o.PID != owner.PID }
	others, _ := control.List(rival) // without a list, a client cannot be misled either
	for _, other := range others {
		if rival(other) {
			return j.report(errorf("Name in use", "Process %d has -name=%s already, for the configuration in %s.", other.PID, other.Name, other.Dir))
		}
	}
	return true
}

// replaces reports whether a lease with these uses gets a successor.
func (j *job) replaces(uses run.Uses) bool {
	if j.opts.OnReplace == FollowFiles && !j.holder {
		return !uses.Variable && !uses.Target
	}
	return j.opts.OnReplace != Never
}

func (j *job) open() bool {
	j.engine.EnableReplacement(j.replaces)
	var snapshot run.Snapshot
	if !j.step(j.life, func(ctx context.Context) (diags hcl.Diagnostics) {
		snapshot, diags = j.engine.Open(ctx)
		if j.released.Load() && len(diags.Errs()) == 1 {
			return asWarnings(diags) // of the interruption, which was asked for
		}
		return diags
	}) || j.released.Load() {
		return false
	}
	if j.opts.Mask && !j.startMasking() {
		return false
	}
	first, diags := j.newUpdate(snapshot)
	if !j.report(append(diags, checkSpreads(snapshot.Values)...)) {
		return false
	}
	j.mask(first)
	j.change(func() { j.latest, j.reliedOn = first, first })
	j.tasks.Go(j.followReplacements)
	j.tasks.Go(j.closeOldGenerations)
	return true
}

func (j *job) newUpdate(from run.Snapshot) (*update, hcl.Diagnostics) {
	settings, diags := encode(from.Values)
	return &update{
		settings: settings, targets: from.Targets, generations: from.Generations,
		secrets: sync.OnceValue(func() []string { return secretTexts(from.Values, settings, j.engine.Secrets()) }),
	}, diags
}

// mask has u's secrets masked from now on. It repeats those that the command was
// started with, which the masker would forget in time and the command does not.
func (j *job) mask(u *update) {
	if j.masked == nil {
		return
	}
	j.mu.Lock()
	started := j.started
	j.mu.Unlock()
	texts := u.secrets()
	if started != nil {
		texts = slices.Concat(started.secrets(), texts)
	}
	j.masked.masker.Set(texts)
}

// followReplacements takes in each replacement until the job ends. If its values
// cannot be used, the user keeps the old ones.
func (j *job) followReplacements() {
	for {
		replacement, diags := j.engine.NextValues(j.life)
		if j.life.Err() != nil || replacement == nil && !diags.HasErrors() {
			return
		}
		var u *update
		if !diags.HasErrors() {
			var more hcl.Diagnostics
			u, more = j.newUpdate(replacement.Snapshot)
			diags = append(diags, more...)
		}
		j.report(asWarnings(diags))
		if diags.HasErrors() {
			j.change(func() {
				j.notEvaluated = diags
				j.setBack()
			})
		} else {
			j.takeIn(u, replacement)
		}
	}
}

// takeIn makes u the latest update, unless it would tell the user nothing new.
func (j *job) takeIn(u *update, replacement *run.Replacement) {
	j.mask(u)
	u.oldExpiry = replacement.ExpiresAt
	j.change(func() {
		j.notEvaluated = nil
		if u.equal(j.latest) {
			j.latest.generations = u.generations
			j.relyOn(j.reliedOn) // which may be j.latest
		} else {
			u.version = j.latest.version + 1
			j.latest = u
			j.retryNow()
		}
		j.addOldWave(replacement)
		if j.inUse == j.latest {
			j.setInUse(j.latest)
		}
	})
}

// observe hears each of the tracker's events.
func (j *job) observe(e ephemeral.Event) {
	if j.life.Err() != nil || e.Kind == ephemeral.EventDropped {
		return
	}
	replaced := j.replaces(j.engine.Uses(e.Addr))
	if j.losses.observe(e, replaced) {
		j.change(func() { j.replacedLeaseEnded(generation{e.Addr, e.Generation - 1}) })
	}
	if !replaced {
		j.endings.observe(e, j.warnOfEnd)
	}
	if e.Kind == ephemeral.EventLost || e.Kind == ephemeral.EventClosing && e.Old {
		g := generation{e.Addr, e.Generation}
		j.change(func() {
			j.tellBorrowers(g)
			if e.Old {
				j.replacedLeaseEnded(g)
			}
		})
	}
}

// change runs f with j.mu held, and wakes all who wait.
func (j *job) change(f func()) {
	j.mu.Lock()
	defer j.mu.Unlock()
	f()
	j.changed.Broadcast()
}

// await waits until ready, which runs with j.mu held, returns true. It returns
// false if ctx or the job ends first.
func (j *job) await(ctx context.Context, ready func() bool) bool {
	wake := func() { j.change(func() {}) }
	defer context.AfterFunc(ctx, wake)()
	defer context.AfterFunc(j.life, wake)()
	j.mu.Lock()
	defer j.mu.Unlock()
	for ctx.Err() == nil && j.life.Err() == nil {
		if ready() {
			return true
		}
		j.changed.Wait()
	}
	return false
}
