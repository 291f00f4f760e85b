package guardian

import (
	"bytes"
	"encoding/json"
	"fmt"
	"sync"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/tflease/tflease/internal/host/wire"
	"github.com/tflease/tflease/internal/leaf/redact"
)

// withheld stands for a message that cannot be searched for secrets.
const withheld = "the provider's message is not shown, because it may quote a secret"

// secrets keeps out of the guardian's output what the host keeps out of its own:
// the leases' results and private data, the marked parts of their
// configurations, and the providers' configurations. The guardian has no
// schemas, so it reads these from the messages that it relayed, and only if it
// has something to say.
type secrets struct {
	configurations [][]byte
	leases         []*entry

	once     sync.Once
	known    redact.Secrets
	complete bool
}

// newSecrets is called with server.mu held, and so is scrub.
func newSecrets(plugins map[uint64]*served, leases []*entry, opens []*relay) *secrets {
	s := &secrets{leases: append([]*entry(nil), leases...)}
	for _, p := range plugins {
		s.configurations = append(s.configurations, p.configuration)
	}
	for _, c := range opens {
		s.leases = append(s.leases, c.lease)
	}
	return s
}

func (s *secrets) scrub(text string) string {
	s.once.Do(func() { s.complete = s.gather() == nil })
	if !s.complete {
		return withheld
	}
	return s.known.Scrub(text)
}

func (s *secrets) gather() error {
	hide := func(text string) { s.known.AddText(text) }
	for _, encoded := range s.configurations {
		var request wire.ConfigureRequest
		if err := wire.Unmarshal(encoded, &request); err != nil {
			return err
		}
		if err := eachText(request.GetConfig(), hide); err != nil {
			return err
		}
	}
	for _, l := range s.leases {
		if err := l.eachSecret(hide); err != nil {
			return err
		}
	}
	return nil
}

func (l *entry) eachSecret(hide func(string)) error {
	if l.adopted {
		return fmt.Errorf("an earlier guardian opened %s", l.name())
	}
	var request wire.ConfigRequest
	var response wire.OpenResponse
	if err := wire.Unmarshal(l.request, &request); err != nil {
		return err
	}
	if err := wire.Unmarshal(l.response, &response); err != nil {
		return err
	}
	for _, secret := range l.Secrets {
		hide(secret)
	}
	eachPrivateText(response.GetPrivate(), hide)
	eachPrivateText(l.private, hide)

	// A result repeats its configuration, which is public but for l.Secrets.
	// Of a lease with no address that is not known.
	public := make(map[string]bool)
	inConfig := func(text string) { public[text] = true }
	if l.anonymous() {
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
		if err = msgpack.NewDecoder(bytes.NewReader(encoded.GetMsgpack())).Skip(); err == nil {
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
