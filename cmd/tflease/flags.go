package main

import (
	"errors"
	"flag"
	"fmt"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/tflease/tflease/internal/cli"
	"github.com/tflease/tflease/internal/cli/child"
	"github.com/tflease/tflease/internal/core/bound"
	"github.com/tflease/tflease/internal/lang/config"
	"github.com/tflease/tflease/internal/lang/engine"
)

// A flagGroup defines flags that store into o. No error of theirs quotes the
// value, which may be a secret.
type flagGroup func(fs *flag.FlagSet, o *cli.Options)

func defaults() cli.Options {
	return cli.Options{
		Request:          engine.Request{Parallelism: engine.DefaultParallelism},
		Retries:          3,
		KillAfter:        10 * time.Second,
		Drain:            30 * time.Second,
		CloseRetries:     3,
		CloseParallelism: 256,
		StartTimeout:     time.Minute,
		CallTimeout:      5 * time.Minute,
		RenewTimeout:     time.Minute,
		CloseTimeout:     bound.Close,
		ShutdownTimeout:  bound.Shutdown,
		StopTimeout:      5 * time.Second,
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
	textFlag(fs, "env-from", "Set a variable for each element of the map or object `EXPR`. Repeatable.", func(expr string) {
		r.Exports = append(r.Exports, engine.Export{Expr: expr, Spread: true})
	})
	globFlag(fs, &r.Outputs, "output", "Use only the ephemeral outputs whose names match `GLOB`. Repeatable.")
	textFlag(fs, "state", "Read managed resources from the state in `FILE`, not from the backend.", func(path string) { r.State = path })
}

func blockFlags(fs *flag.FlagSet, o *cli.Options) {
	r := &o.Request
	textFlag(fs, "target", "Open the block `ADDR` even if no value needs it. Repeatable.", func(addr string) { r.Targets = append(r.Targets, addr) })
	pairFlag(fs, "expires", "ADDR=EXPR", "Give the expiry of a block whose provider tells none", func(addr, expr string) {
		r.Expires = append(r.Expires, engine.Expiry{Addr: addr, Expr: expr})
	})
}

// commandFlags shape the command's files, arguments and environment.
func commandFlags(fs *flag.FlagSet, o *cli.Options) {
	fs.Func("file-name", "Choose the name of a -file's file, as `NAME=BASENAME`. Repeatable.", func(text string) error {
		name, base, _ := strings.Cut(text, "=")
		if name == "" || base == "." || !filepath.IsLocal(base) || filepath.Base(base) != base {
			return errors.New("must have the form NAME=BASENAME, where BASENAME is a file's name with no folder")
		}
		for other, taken := range o.FileNames {
			if other == name || strings.EqualFold(taken, base) {
				return errors.New("must not repeat the NAME or the BASENAME of an earlier one")
			}
		}
		if o.FileNames == nil {
			o.FileNames = map[string]string{}
		}
		o.FileNames[name] = base
		return nil
	})
	fs.BoolVar(&o.FileArgs, "file-args", false, "Replace {{NAME}} in the command's arguments with the path of the -file NAME.")
	globFlag(fs, &o.Unset, "unset", "Keep inherited variables whose names match `GLOB` from the command, but not from the providers. Repeatable.")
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
	durationFlag(fs, &o.RenewTimeout, "renew-timeout", "for one renewal or replacement")
	durationFlag(fs, &o.CloseTimeout, "close-timeout", "for closing one lease")
	durationFlag(fs, &o.ShutdownTimeout, "shutdown-timeout", "for closing all leases")
	durationFlag(fs, &o.KillAfter, "kill-after", "for a command that was told to stop, and its children, then kill them")
}

func seedFlag(fs *flag.FlagSet, o *cli.Options) {
	fs.Func("seed", "Replay the run that printed the seed `N`.", func(text string) (err error) {
		if o.Seed, err = strconv.ParseUint(text, 10, 64); err != nil || o.Seed == 0 {
			return errors.New("must be a whole number, at least 1")
		}
		return nil
	})
}

func runFlags(fs *flag.FlagSet, o *cli.Options) {
	fs.BoolVar(&o.Mask, "mask", false, "Replace secrets in the command's stdout and stderr, unless they are a terminal.")
	countFlag(fs, &o.Retries, 0, "retries", "Give up a failed renewal after `N` retries. Without this flag, retries go on until the lease expires, or for 5m if that time is unknown; the default applies only with -on-lost=stop.")
	countFlag(fs, &o.CloseRetries, 0, "close-retries", "Retry a failed Close `N` times.")
	countFlag(fs, &o.CloseParallelism, 1, "close-parallelism", "Close at most `N` leases at once.")
	durationFlag(fs, &o.Drain, "drain", "for a command that is not restarted to stop using a replaced lease, then close it")
	fs.Func("on-replace", "Replace leases before they expire, and tell the command by `restart|SIGNAL|none`. With a signal, such as SIGHUP, or with none, it keeps running and each -file is rewritten. By default nothing is replaced.", func(text string) error {
		sig, isSignal := child.ParseSignal(text)
		if !isSignal && text != "restart" && text != "none" {
			return errors.New(`must be "restart", "none" or the name of a signal, such as SIGHUP`)
		}
		o.Request.Replace, o.Restart, o.ReplaceSignal = true, text == "restart", sig
		return nil
	})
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

func globFlag(fs *flag.FlagSet, p *[]string, name, usage string) {
	fs.Func(name, usage, func(text string) error {
		if _, err := path.Match(text, ""); err != nil || text == "" {
			return errors.New("must be a name, or a pattern such as TF_VAR_*")
		}
		*p = append(*p, text)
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
