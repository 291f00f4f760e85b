package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tflease/tflease/internal/testing/testbed"
)

const (
	loginConfig = `ephemeral "tflease_vault_secret" "db" { path = "database/creds/app" }`

	agentConfig = `
vault { address = %q }
auto_auth {
  method "token_file" { config = { token_file_path = "token" } }
}
`
	agentFile = `
template {
  contents    = "{{ with secret \"database/creds/app\" }}{{ .Data.username }}{{ end }}"
  destination = "login"
}
`
	agentExec = `
env_template "PGUSER" { contents = "{{ with secret \"database/creds/app\" }}{{ .Data.username }}{{ end }}" }
env_template "PGPASSWORD" { contents = "{{ with secret \"database/creds/app\" }}{{ .Data.password }}{{ end }}" }
exec {
  command                   = ["sh", "job.sh"]
  restart_on_secret_changes = "always"
}
`
	// nameLogin writes the file whole, so that a reader never sees half a name.
	nameLogin = `echo "$PGUSER" >naming && mv naming login` + "\n"

	// worker logs in about five times a second, until a time that outlasts restarts.
	worker = `while [ "$(date +%%s)" -lt %d ]; do
  if %q -X -w -h %s -p %d -d postgres -c '' 2>/dev/null; then echo works; else echo fails; fi >>logins
  sleep 0.2
done
`
)

// servers are a Vault, and the PostgreSQL for which it makes logins.
type servers struct {
	*lab
	t     testing.TB
	vault *testbed.Vault
	pg    *testbed.Postgres
}

// untested stands in for the test that testbed expects. Its servers end with
// this process, so there is nothing to clean up.
type untested struct {
	testing.TB
	ctx context.Context
}

func (untested) Helper()                           {}
func (untested) Cleanup(func())                    {}
func (untested) Fatal(args ...any)                 { log.Fatal(args...) }
func (untested) Fatalf(format string, args ...any) { log.Fatalf(format, args...) }
func (u untested) Context() context.Context        { return u.ctx }

// A job is a script that tflease or Vault Agent is about to run with a login.
type job struct {
	dir       string
	env, args []string
}

func (s *servers) newJob(byAgent bool, maxTTL time.Duration, script string) (job, error) {
	s.vault.Must(s.t, http.MethodPost, "database/roles/app", testbed.Object{"max_ttl": maxTTL.String()})
	dir, err := os.MkdirTemp(s.dir, "login")
	j := job{dir, append(slices.Clone(s.env), "VAULT_ADDR="+s.vault.Addr, "VAULT_TOKEN="+s.vault.Token), []string{
		s.program("tflease"), "run", "-on-replace=restart", "-env", "PGUSER=ephemeral.tflease_vault_secret.db.data.username",
		"-env", "PGPASSWORD=ephemeral.tflease_vault_secret.db.data.password", "--", "sh", "job.sh",
	}}
	if byAgent {
		j.args = []string{s.tool("vault"), "agent", "-config=agent.hcl"}
	}
	return j, errors.Join(err, s.prepare(dir, map[string]string{
		"main.tf": loginConfig, "token": s.vault.Token, "job.sh": script,
		"agent.hcl": fmt.Sprintf(agentConfig, s.vault.Addr) + agentExec, "file.hcl": fmt.Sprintf(agentConfig, s.vault.Addr) + agentFile,
	}))
}

// until polls for at most a minute.
func until(what string, done func() bool) error {
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			return errors.New("gave up waiting for " + what)
		}
	}
	return nil
}

func (j job) login() (name string, err error) {
	err = until("the job to start", func() bool {
		text, _ := os.ReadFile(filepath.Join(j.dir, "login"))
		name = strings.TrimSpace(string(text))
		return name != ""
	})
	return name, err
}

// timeUntilGone asks PostgreSQL itself, so it is some 15 ms too long.
func (s *servers) timeUntilGone(login string) (float64, error) {
	var err error
	took := nanoseconds(func() { err = until("the login to end", func() bool { return !s.pg.HasRole(s.t, login) }) })
	return took / ms, err
}

func (s *servers) shortJob(ctx context.Context, byAgent bool) (figures, error) {
	j, err := s.newJob(byAgent, time.Hour, nameLogin)
	if err != nil {
		return nil, err
	}
	took := nanoseconds(func() { _, err = output(ctx, j.dir, j.env, j.args...) })
	if err != nil {
		return nil, err
	}
	login, err := j.login()
	outlives, goneErr := s.timeUntilGone(login)
	return figures{"ms": took / ms, "outlives": outlives}, errors.Join(err, goneErr)
}

func (s *servers) killedJob(ctx context.Context, byAgent bool) (figures, error) {
	j, err := s.newJob(byAgent, time.Hour, nameLogin+"exec sleep 2") // Agent's orphan ends by itself.
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, j.args[0], j.args[1:]...)
	cmd.Dir, cmd.Env = j.dir, j.env
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	login, err := j.login()
	err = errors.Join(err, cmd.Process.Kill())
	outlives, goneErr := s.timeUntilGone(login)
	_ = cmd.Wait() // It says that it was killed.
	return figures{"outlives": outlives}, errors.Join(err, goneErr)
}

func longJob(length, maxTTL time.Duration) func(*servers, context.Context, bool) (figures, error) {
	return func(s *servers, ctx context.Context, byAgent bool) (figures, error) {
		j, err := s.newJob(byAgent, maxTTL, fmt.Sprintf(worker, time.Now().Add(length+time.Second).Unix(), s.tool("psql"), s.pg.Host, s.pg.Port))
		if err != nil {
			return nil, err
		}
		_, err = output(ctx, j.dir, j.env, j.args...)
		logins, readErr := os.ReadFile(filepath.Join(j.dir, "logins"))
		count := func(result string) float64 { return float64(strings.Count(string(logins), result)) }
		return figures{"works": count("works"), "fails": count("fails")}, errors.Join(err, readErr)
	}
}

// withVault compares tflease with Vault Agent's exec mode, on logins with a TTL of 4 s.
func (l *lab) withVault(ctx context.Context) []experiment {
	start := sync.OnceValues(func() (*servers, error) {
		err := l.built()
		t := untested{ctx: ctx}
		s := &servers{l, t, testbed.StartVault(t), testbed.StartPostgres(t)}
		s.vault.MountDatabase(t, s.pg, "app", 4*time.Second)
		return s, err
	})
	both := func(sample func(*servers, context.Context, bool) (figures, error)) (sides []side) {
		for _, byAgent := range []bool{false, true} {
			sides = append(sides, func(ctx context.Context) (figures, error) {
				s, err := start()
				if err != nil {
					return nil, err
				}
				return sample(s, ctx, byAgent)
			})
		}
		return sides
	}
	lifeAfter := func(event string, m []figures) line {
		ours := m[0]["outlives"]
		return compare("The login's life after "+event, ours, "Vault Agent", m[1]["outlives"], "ms").must("under 1 s", ours < 1000)
	}
	failures := func(job string) func(m []figures) []line {
		return func(m []figures) []line {
			measure := fmt.Sprintf("Failed logins, of %.0f, in %s", m[0]["works"]+m[0]["fails"], job)
			return []line{compare(measure, m[0]["fails"], "Vault Agent", m[1]["fails"], "").must("none", m[0]["fails"] == 0)}
		}
	}
	return []experiment{
		{name: "vault, short job", sides: both((*servers).shortJob), samples: 3, report: func(m []figures) []line {
			return []line{
				compare("One Vault login, from start to revocation", m[0]["ms"], "Vault Agent, which does not revoke", m[1]["ms"], "ms"),
				lifeAfter("the run", m),
			}
		}},
		{name: "vault, killed", sides: both((*servers).killedJob), samples: 3, report: func(m []figures) []line {
			return []line{lifeAfter("`kill -9`", m)}
		}},
		{name: "vault, idle holder", sides: both((*servers).idleHolder), samples: 3, report: func(m []figures) []line {
			return []line{
				compare("An idle holder of one login: memory, shared pages divided", m[0]["Pss"], "Vault Agent", m[1]["Pss"], "MB").atMost(1),
				compare("with shared pages counted in each process", m[0]["Rss"], "Vault Agent", m[1]["Rss"], "MB").atMost(1),
				compare("without the programs' files", m[0]["Anonymous"], "Vault Agent", m[1]["Anonymous"], "MB"),
			}
		}},
		{name: "vault, renewed", sides: both(longJob(12*time.Second, time.Hour)), samples: 1, report: failures("a job of 12 s")},
		{name: "vault, replaced", sides: both(longJob(22*time.Second, 8*time.Second)), samples: 1, report: failures("a job of 22 s with a maximum TTL of 8 s")},
	}
}
