package succession

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/internal/core/alarm"
	"github.com/tflease/tflease/internal/core/depends"
	"github.com/tflease/tflease/internal/core/pacing"
)

var update = flag.Bool("update", false, "rewrite the transcripts' output")

// TestTranscripts plays each file in testdata. A line that is not indented is a
// comment or a command, and the indented lines after it are what the planner then
// decided. Refresh those with -update, and review the diff.
//
//	config [limit=N] [drain=D] [seed=N]
//	at D                     let time pass until D
//	add A [TIMES] [on=B,C]   register a replaceable instance
//	follow A on=B,C          register one that is never replaced
//	opened A [TIMES]         the attempt for A gave a successor
//	repeated A [TIMES]       it gave nothing new
//	failed A, refused A      it failed, or failed for good
//	renewed A [TIMES], renewal-failed A, lost A, force A, halt A
//	release N                release the waves up to N
//	closing A0, closed A0    a close has taken a generation, or has ended
//
// TIMES are renew=D, expires=D and replace=D, counted from the start. A names an
// instance's current generation, and A0, A1 and so on name one by its number.
func TestTranscripts(t *testing.T) {
	files, _ := filepath.Glob("testdata/*.txt")
	if len(files) == 0 {
		t.Fatal("no transcripts")
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			want, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			got := play(t, string(want))
			if *update {
				if err := os.WriteFile(file, []byte(got), 0o600); err != nil {
					t.Fatal(err)
				}
			} else if got != string(want) {
				t.Errorf("got:\n%s\nwant:\n%s", got, want)
			}
		})
	}
}

type lease struct {
	depends.Member[*lease]
	instance string
	number   int
	plan     *Generation[*lease]
	attempt  *Attempt[*lease] // the latest to replace it
}

func (l *lease) String() string { return l.instance + strconv.Itoa(l.number) }

type player struct {
	t       *testing.T
	out     strings.Builder
	elapsed time.Duration
	graph   depends.Graph[*lease]
	planner *Planner[*lease]
	leases  map[string]*lease
	added   uint32            // series so far, which gives each its own jitter
	options map[string]string // of the present command
}

var start = time.Unix(1e9, 0)

func play(t *testing.T, transcript string) string {
	p := &player{t: t, leases: map[string]*lease{}}
	p.configure()
	for line := range strings.Lines(transcript) {
		if strings.HasPrefix(line, " ") {
			continue
		}
		p.out.WriteString(line)
		words := strings.Fields(line)
		if len(words) == 0 || words[0] == "#" {
			continue
		}
		p.options = map[string]string{}
		for _, word := range words[1:] {
			key, value, _ := strings.Cut(word, "=")
			p.options[key] = value
		}
		p.do(words[0], words[1])
		p.runUntil(p.elapsed)
	}
	return p.out.String()
}

func (p *player) now() alarm.Instant {
	return alarm.Instant{Wall: start.Add(p.elapsed), Elapsed: p.elapsed}
}

func (p *player) say(format string, args ...any) {
	fmt.Fprintf(&p.out, "  %v %s\n", p.elapsed.Round(time.Millisecond), fmt.Sprintf(format, args...))
}

func (p *player) duration(text string) time.Duration {
	d, err := time.ParseDuration(text)
	if err != nil {
		p.t.Fatal(err)
	}
	return d
}

func (p *player) times() (t Times) {
	for key, field := range map[string]*time.Time{"renew": &t.RenewAt, "expires": &t.ExpiresAt, "replace": &t.ReplaceAt} {
		if text, ok := p.options[key]; ok {
			*field = start.Add(p.duration(text))
		}
	}
	return t
}

func (p *player) configure() {
	limit, _ := strconv.Atoi(p.options["limit"])
	seed, _ := strconv.ParseUint(p.options["seed"], 10, 64)
	cfg := Config{Policy: pacing.Policy{Seed: seed}.WithDefaults(), Drain: time.Hour, Limit: 256}
	if limit > 0 {
		cfg.Limit = limit
	}
	if text, ok := p.options["drain"]; ok {
		cfg.Drain = p.duration(text)
	}
	p.planner = New(cfg, &p.graph)
}

// add makes the current lease of an instance.
func (p *player) add(instance string, number int, dependsOn []addrs.ConfigResource) *lease {
	l := &lease{instance: instance, number: number}
	p.graph.Add(&l.Member, l, resourceOf(instance), dependsOn)
	p.leases[instance], p.leases[l.String()] = l, l
	return l
}

func resourceOf(instance string) addrs.ConfigResource {
	return addrs.ConfigResource{Resource: addrs.Resource{Name: instance}}
}

func (p *player) inputs() (list []addrs.ConfigResource) {
	for name := range strings.FieldsFuncSeq(p.options["on"], func(r rune) bool { return r == ',' }) {
		list = append(list, resourceOf(name))
	}
	return list
}

func (p *player) do(command, arg string) {
	l, now, t := p.leases[arg], p.now(), p.times()
	switch command {
	case "config":
		p.configure()
	case "at":
		p.runUntil(p.duration(arg))
	case "add":
		l = p.add(arg, 0, p.inputs())
		p.added++
		l.plan = p.planner.Add(now, &l.Member, p.added, t)
	case "follow":
		l = p.add(arg, 0, p.inputs())
		l.plan = p.planner.Follow(&l.Member)
	case "opened":
		next := p.add(arg, l.number+1, l.Inputs.List())
		next.plan = p.planner.Opened(now, l.attempt, &next.Member, t, false)
	case "repeated":
		p.planner.Repeated(now, l.attempt, &l.Member, t)
	case "failed":
		p.planner.OpenFailed(now, l.attempt)
	case "refused":
		p.planner.Refused(l.attempt)
	case "renewed":
		p.planner.Renewed(now, l.plan, t.RenewAt, t.ExpiresAt)
	case "renewal-failed":
		p.planner.RenewalFailed(now, l.plan)
	case "lost":
		p.planner.Lost(now, l.plan)
	case "force":
		p.planner.Force(l.plan)
	case "halt":
		p.planner.Halt(l.plan)
	case "release":
		wave, _ := strconv.ParseUint(arg, 10, 64)
		p.close(p.planner.Release(wave, func(*lease) bool { return false }))
	case "closing":
		p.planner.Closing(l.plan)
	case "closed":
		p.planner.Closed(l.plan)
		p.graph.Remove(&l.Member)
	default:
		p.t.Fatalf("unknown command %q", command)
	}
}

// runUntil makes every step that is due by the given time.
func (p *player) runUntil(end time.Duration) {
	for at := p.planner.Deadline(p.now()); at <= end; at = p.planner.Deadline(p.now()) {
		p.elapsed = max(p.elapsed, at)
		work := p.planner.Step(p.now())
		for _, timeout := range work.TimedOut {
			p.say("give up on %s after %v", timeout.Lease.instance, timeout.Allowed.Round(time.Millisecond))
		}
		for _, a := range work.Open {
			a.Lease.attempt = a
			p.say("open %s", a.Lease.instance)
		}
		if work.Wave != 0 {
			p.say("wave %d replaced %v", work.Wave, work.Replaced)
		}
		p.close(work.Close)
	}
	p.elapsed = end
}

func (p *player) close(leases []*lease) {
	for _, l := range leases {
		p.planner.Closing(l.plan)
	}
	if len(leases) > 0 {
		p.say("close %v", leases)
	}
}
