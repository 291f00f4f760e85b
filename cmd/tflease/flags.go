package main

import (
	"errors"
	"flag"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/tflease/tflease/internal/cli"
	"github.com/tflease/tflease/internal/core/bound"
	"github.com/tflease/tflease/internal/lang/config"
	"github.com/tflease/tflease/internal/lang/engine"
)

// A flagGroup defines flags that store into o. No error of theirs quotes the
// value, which may be a secret.
type flagGroup func(fs *flag.FlagSet, o *cli.Options)

func defaults() cli.Options {
	return cli.Options{
		Request:         engine.Request{Parallelism: engine.DefaultParallelism},
		Retries:         3,
		KillAfter:       10 * time.Second,
		StartTimeout:    time.Minute,
		CallTimeout:     5 * time.Minute,
		RenewTimeout:    time.Minute,
		CloseTimeout:    bound.Close,
		ShutdownTimeout: bound.Shutdown,
		StopTimeout:     5 * time.Second,
	}
}

func locationFlags(fs *flag.FlagSet, o *cli.Options) {
	r := &o.Request
	textFlag(fs, "chdir", "Read the configuration in `DIR`.", func(dir string) { r.Dir = dir })
	textFlag(fs, "plugin-dir", "Look for providers in `DIR`. Repeatable.", func(dir string) { r.PluginDirs = append(r.PluginDirs, dir) })
}

func valueFlags(fs *flag.FlagSet, o *cli.Options) {
	r := &o.Request
	pairFlag(fs, "var", "NAME=VALUE", "Set an input variable", func(name, value string) {
		r.Vars = append(r.Vars, config.VarArg{Text: name + "=" + value})
	})
	textFlag(fs, "var-file", "Set input variables from `FILE`. Repeatable.", func(path string) {
		r.Vars = append(r.Vars, config.VarArg{Text: path, File: true})
	})
	pairFlag(fs, "env", "NAME=EXPR", "Give the command a value in an environment variable", func(name, expr string) {
		r.Exports = append(r.Exports, engine.Export{Name: name, Expr: expr})
	})
	pairFlag(fs, "file", "NAME=EXPR", "Write a value to a private file and set the variable to its path", func(name, expr string) {
		r.Exports = append(r.Exports, engine.Export{Name: name, Expr: expr, File: true})
	})
	textFlag(fs, "target", "Open the block `ADDR` even if no value needs it. Repeatable.", func(addr string) { r.Targets = append(r.Targets, addr) })
}

func colorFlag(fs *flag.FlagSet, o *cli.Options) {
	fs.BoolVar(&o.NoColor, "no-color", false, "Use no colour, even on a terminal.")
}

func outputFlags(fs *flag.FlagSet, o *cli.Options) {
	colorFlag(fs, o)
	fs.BoolVar(&o.JSON, "json", false, "Write one JSON event a line.")
	fs.BoolVar(&o.Quiet, "quiet", false, "Write only warnings and errors.")
}

func providerFlags(fs *flag.FlagSet, o *cli.Options) {
	durationFlag(fs, &o.StartTimeout, "start-timeout", "for a provider to start")
	durationFlag(fs, &o.CallTimeout, "call-timeout", "for any call to a provider, such as an Open")
	durationFlag(fs, &o.StopTimeout, "stop-timeout", "for the providers to stop")
}

func leaseFlags(fs *flag.FlagSet, o *cli.Options) {
	durationFlag(fs, &o.RenewTimeout, "renew-timeout", "for one renewal")
	durationFlag(fs, &o.CloseTimeout, "close-timeout", "for closing one lease")
	durationFlag(fs, &o.ShutdownTimeout, "shutdown-timeout", "for closing all leases")
	durationFlag(fs, &o.KillAfter, "kill-after", "for the command to obey -on-lost=stop, then kill it")
	countFlag(fs, &o.Retries, 0, "retries", "Retry a failed renewal `N` times before the lease is lost.")
	countFlag(fs, &o.Request.Parallelism, 1, "parallelism", "Open at most `N` instances at once.")
	fs.Func("on-lost", "What the command does when a lease is lost, `continue|stop`. Default: continue.", func(text string) error {
		if text != "continue" && text != "stop" {
			return errors.New(`must be "continue" or "stop"`)
		}
		o.StopOnLost = text == "stop"
		return nil
	})
}

func textFlag(fs *flag.FlagSet, name, usage string, set func(string)) {
	fs.Func(name, usage, func(text string) error {
		if text == "" {
			return errors.New("must not be empty")
		}
		set(text)
		return nil
	})
}

func pairFlag(fs *flag.FlagSet, name, form, usage string, set func(key, value string)) {
	fs.Func(name, fmt.Sprintf("%s, as `%s`. Repeatable.", usage, form), func(text string) error {
		key, value, ok := strings.Cut(text, "=")
		if !ok || key == "" {
			return fmt.Errorf("must have the form %s", form)
		}
		set(key, value)
		return nil
	})
}

func durationFlag(fs *flag.FlagSet, p *time.Duration, name, purpose string) {
	initial := strings.Replace(p.String(), "m0s", "m", 1)
	fs.Func(name, fmt.Sprintf("Wait at most `DURATION` %s. Default: %s.", purpose, initial), func(text string) (err error) {
		if *p, err = time.ParseDuration(text); err != nil || *p <= 0 {
			return errors.New("must be a positive duration, such as 30s or 2m")
		}
		return nil
	})
}

func countFlag(fs *flag.FlagSet, p *int, least int, name, usage string) {
	fs.Func(name, fmt.Sprintf("%s Default: %d.", usage, *p), func(text string) (err error) {
		if *p, err = strconv.Atoi(text); err != nil || *p < least {
			return fmt.Errorf("must be a whole number, at least %d", least)
		}
		return nil
	})
}
