package guardian

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/tflease/tflease/internal/host/wire"
	"github.com/tflease/tflease/internal/leaf/redact"
)

// withheld stands for a message that cannot be searched for secrets.
const withheld = "the provider's message is not shown, because it may quote a secret"

// Mirror has the guardian hide in its own output whatever secrets holds, now or
// later, until stop is called. It starts the guardian, as [Hold] does.
func Mirror(secrets *redact.Secrets) (stop func()) {
	l, err := acquire()
	if err != nil {
		return func() {}
	}
	m := &mirror{link: l, secrets: secrets, unfollow: func() {}}
	l.mu.Lock()
	l.mirrors[m] = true
	l.mu.Unlock()
	m.follow()
	return sync.OnceFunc(func() {
		m.mu.Lock()
		m.unfollow()
		m.stopped = true
		m.mu.Unlock()
		l.mu.Lock()
		delete(l.mirrors, m)
		l.mu.Unlock()
		l.release(context.Background())
	})
}

// A mirror sends the changes of a set of secrets to the guardian.
type mirror struct {
	link    *link
	secrets *redact.Secrets

	mu       sync.Mutex
	unfollow func()
	stopped  bool
}

// follow sends the whole set to the present guardian, and then each change. It
// is called without link.mu, which comes after the set's own lock.
func (m *mirror) follow() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.stopped {
		return
	}
	m.link.mu.Lock()
	orders := m.link.guardian.orders
	m.link.mu.Unlock()
	m.unfollow()
	m.unfollow = m.secrets.Follow(func(c redact.Change) { orders.put(order{Kind: mirrorSecrets, Secrets: &c}) })
	orders.put(order{Kind: mirrorComplete})
}

// scrubber returns a function that takes the secrets out of a provider's text:
// those that the host mirrors, and those in the messages that were relayed. A
// host may mirror none, and may have died before it saw an Open's result. The
// leases count beside those that are still on the books. It is called with s.mu held.
func (s *server) scrubber(leases []*entry) func(string) string {
	var errs []error
	hide := func(text string) { s.secrets.AddText(text) }
	for _, p := range s.plugins {
		var request wire.ConfigureRequest
		errs = append(errs, wire.Unmarshal(p.configuration, &request), eachText(request.GetConfig(), hide))
	}
	for _, l := range slices.AppendSeq(slices.Clip(leases), maps.Values(s.leases)) {
		if l.inherited && !s.mirrored {
			errs = append(errs, errors.New("an earlier guardian relayed its Open"))
		}
		errs = append(errs, l.eachSecret(hide))
	}
	if errors.Join(errs...) != nil {
		return func(string) string { return withheld }
	}
	return s.secrets.Scrub
}

// eachSecret visits a lease's result, its private data, and the parts of its
// configuration that are not known to be public.
func (l *entry) eachSecret(hide func(string)) error {
	var request wire.ConfigRequest
	var response wire.OpenResponse
	if err := errors.Join(wire.Unmarshal(l.request, &request), wire.Unmarshal(l.response, &response)); err != nil {
		return err
	}
	for _, secret := range l.secrets {
		hide(secret)
	}
	eachPrivateText(response.GetPrivate(), hide)
	eachPrivateText(l.private, hide)

	// A result repeats its configuration, which is public but for l.secrets.
	public := make(map[string]bool)
	inConfig := func(text string) { public[text] = true }
	if l.allSecret {
		inConfig = hide
	}
	if err := eachText(request.GetConfig(), inConfig); err != nil {
		return err
	}
	return eachText(response.GetResult(), func(text string) {
		if !public[text] {
			hide(text)
		}
	})
}

// eachPrivateText visits private data, and the values within it if it is laid
// out as terraform-plugin-framework does: JSON, in base64, in a JSON object.
func eachPrivateText(private []byte, visit func(string)) {
	visit(string(private))
	var fields map[string][]byte
	if json.Unmarshal(private, &fields) != nil {
		return
	}
	for _, field := range fields {
		if eachText(&wire.DynamicValue{Json: field}, visit) != nil {
			visit(string(field))
		}
	}
}

// eachText visits the strings and numbers of a value, which may be nil.
func eachText(encoded *wire.DynamicValue, visit func(string)) (err error) {
	var value any
	switch {
	case len(encoded.GetMsgpack()) > 0:
		// Skipping proves the lengths true, before decoding allocates by them.
		err = msgpack.NewDecoder(bytes.NewReader(encoded.GetMsgpack())).Skip()
		if err == nil {
			err = msgpack.Unmarshal(encoded.GetMsgpack(), &value)
		}
	case len(encoded.GetJson()) > 0:
		decoder := json.NewDecoder(bytes.NewReader(encoded.GetJson()))
		decoder.UseNumber()
		err = decoder.Decode(&value)
	}
	eachLeaf(value, visit)
	return err
}

func eachLeaf(value any, visit func(string)) {
	switch v := value.(type) {
	case nil, bool, []byte: // Bytes are the type that comes before a dynamic value.
	case []any:
		for _, element := range v {
			eachLeaf(element, visit)
		}
	case map[string]any:
		for _, element := range v {
			eachLeaf(element, visit)
		}
	default:
		visit(fmt.Sprint(v))
	}
}
