package guardian

import (
	"time"

	"github.com/tflease/tflease/internal/host/proc"
	"github.com/tflease/tflease/internal/host/wire"
)

// Both pipes carry gob streams. The same binary is at each end, so the format
// is free to change.

// An order goes from the host to the guardian. Its ID, which the host chooses,
// names the plugin, lease, folder or command that it is about.
type order struct {
	Kind orderKind
	ID   uint64

	Spec     proc.Spec     // startPlugin
	Logs     bool          // startPlugin
	Endpoint wire.Endpoint // connectPlugin
	Limits   Limits        // connectPlugin
	Lease    leaseRecord   // openLease; renewLease has only its Private
	Dir      dirRecord     // guardDir
	Command  commandRecord // guardCommand
}

type orderKind int

const (
	startPlugin orderKind = iota + 1
	connectPlugin
	surveyPlugin
	killPlugin
	openLease
	renewLease
	guardDir
	guardCommand
	forget // a plugin that has exited, or a lease, folder or command
)

// Limits bound the clean-up of a plugin.
type Limits struct {
	Close    time.Duration // one Close call
	Shutdown time.Duration // all Close calls
	Exit     time.Duration // from asking the plugin to exit to killing it
}

type leaseRecord struct {
	Plugin    uint64
	TypeName  string
	Addr      string
	DependsOn []string
	Private   privateData
}

// privateData keeps empty apart from absent, as the protocol does and gob does not.
type privateData struct {
	Present bool
	Data    []byte
}

func newPrivateData(data []byte) privateData { return privateData{Present: data != nil, Data: data} }

func (p privateData) bytes() []byte {
	if p.Present && p.Data == nil {
		return []byte{}
	}
	return p.Data
}

type dirRecord struct {
	Path    string
	Sockets bool // plugins listen in it, so it must stay until they have stopped
}

type commandRecord struct {
	Marker  string  // an entry of its environment
	Process proc.ID // zero until it has started
	Grace   time.Duration
}

// A report goes from the guardian to the host, about the plugin with this ID.
type report struct {
	Kind reportKind
	ID   uint64

	Process proc.ID   // started
	Text    string    // notStarted, greeted, logged
	Exit    proc.Exit // exited
}

type reportKind int

const (
	started reportKind = iota + 1
	notStarted
	greeted
	logged
	surveyed
	exited
)
