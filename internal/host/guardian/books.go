package guardian

import "time"

// books are what the guardian must clean up, by the host's IDs.
type books struct {
	plugins  map[uint64]*served
	lists    map[uint64][]string
	dirs     map[uint64]dirRecord
	commands map[uint64]commandRecord
}

func newBooks() books {
	return books{
		plugins:  make(map[uint64]*served),
		lists:    make(map[uint64][]string),
		dirs:     make(map[uint64]dirRecord),
		commands: make(map[uint64]commandRecord),
	}
}

// served is a plugin as the guardian knows it.
type served struct {
	id            uint64
	launch        Launch
	configuration []byte // the request of the Configure that succeeded
	leases        map[uint64]*entry

	first   *process // nil if it died with an earlier guardian
	fresh   *process // the latest that was started in its place
	stopped bool
}

// An entry is a lease on the books, or one that is being opened.
type entry struct {
	leaseRecord
	id        uint64
	plugin    *served
	dependsOn []string

	private []byte
	source  uint64    // the ID of the call that gave private
	renewAt time.Time // zero if the provider has asked for no renewal

	// The request and the response of its Open tell what must not be shown.
	request, response []byte
	adopted           bool // an earlier guardian made that call, so they are not known

	renewing, closing *relay // the latest calls, while they are in flight
}

func (b *books) newEntry(o order, p *served) *entry {
	return &entry{leaseRecord: o.Record, id: o.ID, plugin: p, dependsOn: b.lists[o.Record.DependsOn]}
}

// enter records an order. It touches nothing outside the books.
func (b *books) enter(o order) {
	switch o.Kind {
	case startPlugin, adoptPlugin:
		if o.Launch != nil {
			b.plugins[o.ID] = &served{id: o.ID, launch: *o.Launch, configuration: o.Request, leases: make(map[uint64]*entry)}
		}
	case stopPlugin:
		delete(b.plugins, o.ID) // Nothing else can close its leases, so they go too.
	case adoptLease:
		if p := b.plugins[o.Plugin]; p != nil {
			l := b.newEntry(o, p)
			l.private, l.adopted = o.Private.bytes(), true
			p.leases[o.ID] = l
		}
	case defineList:
		b.lists[o.ID] = o.Resources
	case guardDir:
		b.dirs[o.ID] = o.Dir
	case guardCommand:
		b.commands[o.ID] = o.Command
	case forget:
		delete(b.lists, o.ID)
		delete(b.dirs, o.ID)
		delete(b.commands, o.ID)
	}
}

// leases lists the leases of all plugins.
func (b *books) leases() (all []*entry) {
	for _, p := range b.plugins {
		for _, lease := range p.leases {
			all = append(all, lease)
		}
	}
	return all
}
