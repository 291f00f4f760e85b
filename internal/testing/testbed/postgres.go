package testbed

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// Postgres is a running PostgreSQL server that asks every login for its password.
type Postgres struct {
	Host     string
	Port     int
	Database string
	User     string // the superuser
	Password string

	psql   string
	server *server
}

// initAndServe makes a cluster and becomes its server, so that one keeper covers both.
const initAndServe = `
"$1/initdb" -D data -U postgres --pwfile=password -A scram-sha-256 -E UTF8 --locale=C --no-sync &&
exec "$1/postgres" -D data -h 127.0.0.1 -p "$2" -k "" -F -c shared_buffers=16MB -c dynamic_shared_memory_type=mmap
`

// StartPostgres blocks until a new server is ready. It is stopped when the test ends.
func StartPostgres(t testing.TB) *Postgres {
	t.Helper()
	pg := &Postgres{Host: "127.0.0.1", Database: "postgres", User: "postgres", Password: rand.Text(), psql: Tool(t, "psql")}
	Tool(t, "initdb")
	bin := filepath.Dir(Tool(t, "postgres"))
	pg.server = launch{
		name:   "postgres",
		signal: "QUIT", // ends every session at once, and frees the shared memory
		command: func(dir string, port int) *exec.Cmd {
			pg.Port = port
			return postgresCommand(t, bin, dir, pg)
		},
		ready: func(s *server) bool { return strings.Contains(s.output(), "ready to accept connections") },
	}.start(t)
	return pg
}

// postgresCommand returns the command that makes a cluster in dir and serves it.
func postgresCommand(t testing.TB, bin, dir string, pg *Postgres) *exec.Cmd {
	t.Helper()
	must(t, os.WriteFile(filepath.Join(dir, "password"), []byte(pg.Password), 0o600))
	command := func() *exec.Cmd {
		return exec.Command("/bin/sh", "-c", initAndServe, "postgres", bin, strconv.Itoa(pg.Port))
	}
	if os.Geteuid() != 0 {
		return command()
	}

	// PostgreSQL refuses to run as root, and another user may have no way into
	// the checkout. Then that user gets a copy.
	uid, gid := nobody(t)
	probe := exec.CommandContext(t.Context(), filepath.Join(bin, "postgres"), "--version")
	runAs(probe, uid, gid)
	if probe.Run() != nil {
		bin = copyInstallation(t, filepath.Dir(bin), filepath.Join(dir, "install"))
	}
	var paths []string
	must(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		paths = append(paths, path)
		return err
	}))
	for _, path := range slices.Backward(paths) { // dir stays ours alone until the last
		must(t, os.Lchown(path, uid, gid))
	}
	cmd := command()
	runAs(cmd, uid, gid)
	return cmd
}

// copyInstallation returns the copy's bin folder.
func copyInstallation(t testing.TB, from, to string) string {
	t.Helper()
	for _, name := range []string{"lib", "share"} {
		must(t, os.CopyFS(filepath.Join(to, name), os.DirFS(filepath.Join(from, name))))
	}
	options, err := exec.CommandContext(t.Context(), filepath.Join(from, "bin", "pg_config"), "--configure").Output()
	must(t, err)
	_, rest, _ := strings.Cut(string(options), "'--prefix=")
	builtIn, _, found := strings.Cut(rest, "'")
	if !found {
		t.Fatalf("pg_config names no prefix: %s", options)
	}

	bin := filepath.Join(to, "bin")
	must(t, os.Mkdir(bin, 0o700))
	for _, name := range []string{"initdb", "postgres"} {
		program, err := os.ReadFile(filepath.Join(from, "bin", name))
		must(t, err)
		relocate(program, builtIn, to)
		// A process forked while the copy is open for writing would keep it from running.
		syscall.ForkLock.RLock()
		err = os.WriteFile(filepath.Join(bin, name), program, 0o700)
		syscall.ForkLock.RUnlock()
		must(t, err)
	}
	return bin
}

// relocate rewrites the C strings in program that begin with the path from. Conda
// wrote them at installation, over longer ones, so zeros follow each with room to spare.
func relocate(program []byte, from, to string) {
	paths := regexp.MustCompile(regexp.QuoteMeta(from) + `(/[^\x00]*)\x00+`)
	for _, at := range paths.FindAllSubmatchIndex(program, -1) {
		field, path := program[at[0]:at[1]], to+string(program[at[2]:at[3]])
		if len(path) < len(field) {
			clear(field)
			copy(field, path)
		}
	}
}

func nobody(t testing.TB) (uid, gid int) {
	t.Helper()
	account, err := user.Lookup("nobody")
	must(t, err)
	uid, err = strconv.Atoi(account.Uid)
	must(t, err)
	gid, err = strconv.Atoi(account.Gid)
	must(t, err)
	return uid, gid
}

// Query logs in as user and returns what the statement gives, a row to a line.
func (pg *Postgres) Query(user, password, statement string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, pg.psql, "-X", "-w", "-q", "-A", "-t", "-v", "ON_ERROR_STOP=1",
		"-h", pg.Host, "-p", strconv.Itoa(pg.Port), "-d", pg.Database)
	cmd.Env = []string{"PGUSER=" + user, "PGPASSWORD=" + password, "PGSSLMODE=disable", "PGGSSENCMODE=disable"}
	cmd.Stdin = strings.NewReader(statement)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("psql: %w: %s", err, bytes.TrimSpace(stderr.Bytes()))
	}
	return strings.TrimSpace(string(out)), nil
}

// HasRole reports whether the server has a role of that name.
func (pg *Postgres) HasRole(t testing.TB, name string) bool {
	t.Helper()
	roles, err := pg.Query(pg.User, pg.Password, "SELECT rolname FROM pg_roles")
	must(t, err)
	return slices.Contains(strings.Split(roles, "\n"), name)
}

// Logins returns the roles that exist for a role of [Vault.MountDatabase].
func (pg *Postgres) Logins(t testing.TB, role string) []string {
	t.Helper()
	roles, err := pg.Query(pg.User, pg.Password, "SELECT rolname FROM pg_roles")
	must(t, err)
	return slices.DeleteFunc(strings.Split(roles, "\n"), func(name string) bool { return !strings.HasPrefix(name, "v-db-"+role+"-") })
}

// ConnectionTemplate is the server's URL in the form that Vault's database engine takes.
func (pg *Postgres) ConnectionTemplate() string {
	return fmt.Sprintf("postgresql://{{username}}:{{password}}@%s:%d/%s?sslmode=disable", pg.Host, pg.Port, pg.Database)
}

// Environ points psql at the server. It names no user.
func (pg *Postgres) Environ() []string {
	return []string{"PGHOST=" + pg.Host, "PGPORT=" + strconv.Itoa(pg.Port), "PGDATABASE=" + pg.Database, "PGSSLMODE=disable", "PGGSSENCMODE=disable"}
}
