// Vault holds real Vault leases through the tracker: renewable tokens, and a
// dynamic secret such as a PostgreSQL login. It logs what becomes of them, and
// revokes them when its time is up or it is interrupted.
//
// With VAULT_ADDR and VAULT_TOKEN set:
//
//	go run ./vault -tokens 3 -ttl 5s -secret database/creds/app -hold 20s
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/hashicorp/vault/api"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/examples/vault/lease"
)

type options struct {
	tokens    int
	secret    string
	ttl, hold time.Duration
}

func main() {
	var o options
	flag.IntVar(&o.tokens, "tokens", 3, "how many tokens to hold")
	flag.DurationVar(&o.ttl, "ttl", 5*time.Second, "each token's time to live")
	flag.StringVar(&o.secret, "secret", "", "the `path` of a dynamic secret to hold too, such as database/creds/app")
	flag.DurationVar(&o.hold, "hold", 20*time.Second, "how long to hold them")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, o, os.Stderr)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options, log io.Writer) (err error) {
	if os.Getenv(api.EnvVaultAddress) == "" || os.Getenv(api.EnvVaultToken) == "" {
		return errors.New("set VAULT_ADDR and VAULT_TOKEN, for instance to what `vault server -dev` prints")
	}
	client, err := api.NewClient(nil)
	if err != nil {
		return err
	}
	client.SetMaxRetries(0)

	leases := ephemeral.NewResources(
		ephemeral.WithRetries(5),
		ephemeral.WithRenewTimeout(o.ttl/3), // a call that hangs must leave time for another
		ephemeral.WithObserver(ephemeral.SlogObserver(slog.New(slog.NewTextHandler(log, nil)))),
	)
	defer func() {
		for _, failure := range leases.Close(ctx).Errs() {
			err = errors.Join(err, failure)
		}
	}()

	// An interrupt ends the holding. Renewals go on until each lease is closed.
	register := func(kind string, key addrs.InstanceKey, reg ephemeral.ResourceInstanceRegistration) error {
		addr := addrs.Resource{Mode: addrs.EphemeralResourceMode, Type: kind, Name: "held"}.Instance(key).Absolute(addrs.RootModuleInstance)
		return errors.Join(leases.RegisterInstance(context.WithoutCancel(ctx), addr, reg).Errs()...)
	}
	for i := 0; i < o.tokens && ctx.Err() == nil; i++ {
		reg, err := lease.Token(ctx, client, o.ttl)
		if err != nil {
			return err
		}
		if err := register("vault_token", addrs.IntKey(i), reg); err != nil {
			return err
		}
	}
	if o.secret != "" && ctx.Err() == nil {
		reg, err := lease.Secret(ctx, client, o.secret)
		if err != nil {
			return err
		}
		if err := register("vault_secret", addrs.NoKey, reg); err != nil {
			return err
		}
	}

	select {
	case <-time.After(o.hold):
	case <-ctx.Done():
	}
	return nil
}
