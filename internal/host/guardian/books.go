package guardian

import (
	"os"
	"slices"
	"time"

	"github.com/tflease/tflease/internal/host/wire"
	"github.com/tflease/tflease/internal/leaf/redact"
	"github.com/tflease/tflease/renewal"
)

// books are what the guardian must clean up, by the host's IDs.
type books struct {
	plugins  map[uint64]*served
	leases   map[uint64]*entry
	twins    map[identity][]*entry // the leases that have an ID
	lists    map[uint64][]string
	dirs     map[uint64]dirRecord
	commands map[uint64]commandRecord
	pipes    map[uint64]*os.File

	secrets  *redact.Secrets
	mirrored bool // secrets has all of the host's
}

func newBooks() books {
	return books{
		plugins:  make(map[uint64]*served),
		leases:   make(map[uint64]*entry),
		twins:    make(map[identity][]*entry),
		lists:    make(map[uint64][]string),
		dirs:     make(map[uint64]dirRecord),
		commands: make(map[uint64]commandRecord),
		pipes:    make(map[uint64]*os.File),
		secrets:  new(redact.Secrets),
	}
}

// served is a plugin as the guardian knows it.
type served struct {
	id            uint64
	launch        Launch
	configuration []byte // the request of the Configure that succeeded
	supervisor    *renewal.Supervisor

	process   *process      // the latest; nil if that died with an earlier guardian
	earlyEnds int           // how many fresh processes in a row have not lasted
	silence   time.Duration // after which a process counts as dead
	survivors []int         // of its processes so far

	sweeping bool
	stopped  bool // no process may be started
}

// An entry is a lease on the books, or one that is being opened.
type entry struct {
	leaseName
	id        uint64
	plugin    *served
	dependsOn []string // resources; leases share this slice
	identity  identity // zero unless the provider has told an ID

	private []byte
	renewAt time.Time // zero if the provider has asked for no renewal, or has refused one for good
	knownTo *process  // the one that last opened or renewed it
	unheard *result   // of the guardian's own last Renew, until the host asks for one

	// These tell what must not be shown.
	request, response []byte   // of its Open
	secrets           []string // the parts of its configuration that are not public
	allSecret         bool     // no part of it is known to be public
	inherited         bool     // an earlier guardian made the Open

	renewing, closing *relay         // the calls in flight
	renewal           *renewal.Lease // nil unless the guardian renews it

	firstClose time.Time // when the host first tried to close it, or its turn came in a sweep
	hostCloses int       // how many of the host's Close calls have failed
	lastClose  result    // of the latest Close that failed
}

// An identity is equal for two Opens that gave one instance the same lease at its
// server. Their entries are twins. IDs of different instances are not compared:
// two programs that both print "ok" have not opened the same thing.
type identity struct{ addr, id string }

func (b *books) newEntry(o order, p *served) *entry {
	return &entry{
		leaseName: o.Name, id: o.ID, plugin: p, dependsOn: b.lists[o.Name.DependsOn],
		secrets: o.ConfigSecrets, allSecret: o.Name.anonymous(),
	}
}

// add puts an open lease on the books.
func (b *books) add(l *entry) {
	b.leases[l.id] = l
	if terms, _ := wire.ReadTerms(l.private); terms.ID != "" && !l.anonymous() {
		l.identity = identity{l.Addr, terms.ID}
		b.twins[l.identity] = append(b.twins[l.identity], l)
	}
}

func (b *books) remove(l *entry) {
	l.endRenewal()
	delete(b.leases, l.id)
	twins := slices.DeleteFunc(b.twins[l.identity], func(twin *entry) bool { return twin == l })
	if len(twins) == 0 {
		delete(b.twins, l.identity)
	} else {
		b.twins[l.identity] = twins
	}
}

// leasesOf lists the open leases of some plugins.
func (b *books) leasesOf(plugins map[*served]bool) (leases []*entry) {
	for _, l := range b.leases {
		if plugins[l.plugin] {
			leases = append(leases, l)
		}
	}
	return leases
}

// enter records an order. It touches nothing outside the books.
func (b *books) enter(o order) {
	switch o.Kind {
	case startPlugin, inheritPlugin:
		if o.Launch != nil {
			limits := o.Launch.Limits
			b.plugins[o.ID] = &served{
				id: o.ID, launch: *o.Launch, configuration: o.Request, silence: limits.Silence,
				supervisor: renewal.NewSupervisor(renewal.Config{Timeout: limits.Renew, Retries: limits.RenewRetries}),
			}
		}
	case inheritLease:
		if p := b.plugins[o.Plugin]; p != nil {
			l := b.newEntry(o, p)
			l.private, l.renewAt, l.inherited = o.Private.bytes(), o.RenewAt, true
			b.add(l)
		}
	case nameLease:
		if l := b.leases[o.ID]; l != nil {
			l.leaseName, l.dependsOn = o.Name, b.lists[o.Name.DependsOn]
			b.add(l) // It was anonymous, and so had no twins.
		}
	case defineList:
		b.lists[o.ID] = o.Resources
	case guardDir:
		b.dirs[o.ID] = o.Dir
	case guardCommand:
		b.commands[o.ID] = o.Command
	case mirrorSecrets:
		if o.Secrets != nil {
			b.secrets.Apply(*o.Secrets)
		}
	case mirrorComplete:
		b.mirrored = true
	case forget:
		if l := b.leases[o.ID]; l != nil {
			b.remove(l)
		}
		if pipe := b.pipes[o.ID]; pipe != nil {
			closeAll(pipe)
		}
		delete(b.pipes, o.ID)
		delete(b.lists, o.ID)
		delete(b.dirs, o.ID)
		delete(b.commands, o.ID)
	}
}
