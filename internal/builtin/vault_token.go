package builtin

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"sync"
	"time"
)

// tokenFacts is what is known of a token. Each lease carries a copy, for a
// process that takes it over.
type tokenFacts struct {
	Known   bool   `json:",omitzero"` // nothing is to be gained from a look
	Visible bool   `json:",omitzero"` // its policies let it look itself up
	Proxied bool   `json:",omitzero"` // a proxy puts a token of its own in its place, and may change that
	Issued  string `json:",omitzero"` // tells one of a proxy's tokens from the next
	Uses    int    `json:",omitzero"` // how many are left; zero for no limit
	// Term is zero for a token that a block holds: that block renews it, and the
	// host replaces with it whatever was opened from it.
	Term term `json:",omitzero"`
}

// A sharedToken is what the leases of one token have in common, so that it is
// looked at and renewed once for them all.
type sharedToken struct {
	uses useCounter

	mu       sync.Mutex
	facts    tokenFacts
	lookedAt time.Time
}

// session takes what a lease knows of the token, which counts only if this process knows nothing.
func (v *vaultType) session(server vaultServer, token string, facts tokenFacts) session {
	key := token
	if token == "" { // Each proxy has a token of its own.
		key = server.key()
	}
	shared := v.tokens.update(digest(valueOr(server.Address, "")+" "+key), func(old *sharedToken) *sharedToken {
		if old == nil {
			return new(sharedToken)
		}
		return old
	})
	shared.mu.Lock()
	defer shared.mu.Unlock()
	if !shared.facts.Known && facts.Known {
		shared.facts = facts
		shared.uses.setLeft(facts.Uses, 0)
	}
	return session{vault: v, server: server, token: token, shared: shared}
}

// facts returns what is known without asking Vault.
func (s session) facts() tokenFacts {
	s.shared.mu.Lock()
	defer s.shared.mu.Unlock()
	facts := s.shared.facts
	_, facts.Uses = s.shared.uses.count()
	return facts
}

func (s session) learn(facts tokenFacts, lookedAt time.Time) {
	s.shared.mu.Lock()
	defer s.shared.mu.Unlock()
	s.shared.facts, s.shared.lookedAt = facts, lookedAt
}

var errTokenEnded = errors.New("the token has ended")

// tend looks at the token if that has not been done, and renews it if that is
// due. A proxy's token is looked at again unless that was done after since.
// The error is errTokenEnded, or one that may pass.
func (s session) tend(ctx context.Context, since time.Time) error {
	release, err := s.vault.tending.acquire(ctx, s.shared)
	if err != nil {
		return &vaultError{text: "Stopped waiting for another request about the token."}
	}
	defer release()
	s.shared.mu.Lock()
	facts, lookedAt := s.shared.facts, s.shared.lookedAt
	s.shared.mu.Unlock()
	defer func() { s.learn(facts, lookedAt) }()

	if !facts.Known || facts.Proxied && lookedAt.Before(since) {
		lookedAt = time.Now()
		if err := s.look(ctx, &facts); err != nil {
			return err
		}
	}
	if !facts.Term.due(time.Now()) {
		return nil
	}
	answer, err := s.send(ctx, vaultRequest{path: "auth/token/renew-self", body: map[string]any{}, optional: true})
	switch {
	case err == nil && answer.Auth != nil:
		facts.Term = facts.Term.renewed(answer.sent, answer.Auth.ttl(), answer.Auth.Renewable)
	case s.hasEnded(ctx, err):
		return errTokenEnded
	case err == nil || isRefused(err) || errors.Is(err, errLastUse):
		facts.Term.RenewAt = time.Time{}
	default:
		return err
	}
	return nil
}

var lookUpSelf = vaultRequest{path: "auth/token/lookup-self"}

// isProxied reports whether the answer to lookUpSelf is about another token than was sent.
func (s session) isProxied(answer *vaultAnswer) bool {
	return answer.issued() != "" && (s.token == "" || answer.text("id") != s.token)
}

// issued tells when the token of a look was made. One that never expires may have no issue_time.
func (a *vaultAnswer) issued() string {
	created, _ := a.Data["creation_time"].(json.Number)
	return cmp.Or(a.text("issue_time"), created.String())
}

func (s session) look(ctx context.Context, facts *tokenFacts) error {
	if !facts.Known {
		resume := s.shared.uses.pause(ctx)
		defer resume()
	}
	spent, _ := s.shared.uses.count()
	answer, err := s.send(ctx, lookUpSelf)
	switch {
	case saysInvalidToken(err):
		return errTokenEnded
	case isRefused(err):
		facts.Known = true
		return nil
	case err != nil:
		return err
	}
	uses, _ := answer.integer("num_uses")
	if uses < 0 { // The look was its last use.
		return errTokenEnded
	}
	s.shared.uses.setLeft(int(uses), spent+1)
	if facts.Proxied && facts.Issued == answer.issued() {
		return nil
	}

	left, _ := answer.integer("ttl")
	full, _ := answer.integer("creation_ttl")
	*facts = tokenFacts{Known: true, Visible: true, Proxied: s.isProxied(answer), Issued: answer.issued()}
	if left > 0 || answer.text("expire_time") != "" {
		facts.Term = newTerm(answer.sent, time.Duration(left)*time.Second, answer.Data["renewable"] == true)
	}
	if !facts.Term.RenewAt.IsZero() && full > 0 {
		// A renewal gives the first TTL again. Any sooner, it could shorten a token that its user has extended.
		facts.Term.RenewAt = facts.Term.ExpiresAt.Add(-time.Duration(full) * time.Second * 2 / 3)
	}
	return nil
}

// hasEnded reports whether err came from a token that no longer exists. OpenBao
// says the same of one that lacks a policy, so there it takes a request that
// the token was allowed to make.
func (s session) hasEnded(ctx context.Context, err error) bool {
	if !isDenied(err) || saysInvalidToken(err) {
		return saysInvalidToken(err)
	}
	if !s.facts().Visible {
		return false
	}
	look := lookUpSelf
	look.optional = true
	_, err = s.send(ctx, look)
	return isDenied(err)
}
