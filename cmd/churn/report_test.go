//go:build linux

package main

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/churn-project/churn/internal/campaign"
	"github.com/churn-project/churn/internal/testrig"
)

// A reporter runs churn in a folder of its own, and reads the reports there.
type reporter struct{ *operator }

func newReporter(t *testing.T) reporter {
	t.Parallel()
	return reporter{newOperator(t, t.TempDir())}
}

// command prepares a line of words that have no spaces, and then any that do.
func (r reporter) command(line string, more ...string) *session {
	s := r.prepare(append(strings.Fields(line), more...)...)
	s.Dir = r.dir
	return s
}

func (r reporter) run(status int, line string, more ...string) *session {
	r.Helper()
	return r.command(line, more...).begin().exits(status)
}

func (r reporter) path(name string) string { return filepath.Join(r.dir, name) }

func (r reporter) must(err error) {
	if r.Helper(); err != nil {
		r.Fatal(err)
	}
}

func (r reporter) read(name string) []byte {
	r.Helper()
	text, err := os.ReadFile(r.path(name))
	r.must(err)
	return text
}

func (r reporter) put(name, text string) {
	r.must(os.MkdirAll(filepath.Dir(r.path(name)), 0o777))
	r.must(os.WriteFile(r.path(name), []byte(text), 0o666))
}

func (r reporter) holds(name, pattern string) {
	if r.Helper(); !regexp.MustCompile(pattern).Match(r.read(name)) {
		r.Errorf("%s lacks %q", name, pattern)
	}
}

// junit checks the failures, errors and skips that a CI server would count.
func (r reporter) junit(name, want string) {
	r.Helper()
	var got struct {
		Failures []struct{} `xml:"testsuite>testcase>failure"`
		Errors   []struct{} `xml:"testsuite>testcase>error"`
		Skips    []struct{} `xml:"testsuite>testcase>skipped"`
	}
	r.must(xml.Unmarshal(r.read(name), &got))
	if counts := fmt.Sprintf("%d failed, %d erred, %d skipped", len(got.Failures), len(got.Errors), len(got.Skips)); !strings.HasPrefix(counts, want) {
		r.Errorf("%s: %s, want %s\n%s", name, counts, want, r.read(name))
	}
}

// campaign writes the evidence of a board's first cut, which passed.
func (r reporter) campaign(dir string, planned int) {
	r.put(dir+"/result.json", fmt.Sprintf(`{"version":1,"machine":"board","planned":%d}`, planned))
	r.put(dir+"/cycles.jsonl", `{"cycle":1,"outcome":"pass","counted":true,"acknowledged":7}`+"\n")
}

func TestReportsOfASweep(t *testing.T) {
	r := newReporter(t)
	testrig.NeedMounts(t, "mkfs.ext4", "e2fsck")
	const name = `"$(printf '<b>\033&\377')"`
	program := []string{"--setup", "echo old > " + name, "--run", "echo new > tmp && mv tmp " + name}
	r.run(1, "sweep ext4 --states 12 --out a/b --html a/b/page.html --junit a/b/ci/junit.xml", program...).says("wrote a/b/page.html")
	r.junit("a/b/ci/junit.xml", "1 failed, 0 erred, 1 skipped")
	for _, file := range []string{"a/b/page.html", "a/b/ci/junit.xml"} {
		r.holds(file, `&lt;b&gt;\\x1b&amp;\\xff has its old content(?s:.*)sudo churn replay a/b \d`)
	}

	r.run(1, "report a/b").says(`LOST - <b>.*&.* has its old content(?s:.*)FAULT`)
	r.run(1, "report a/b --json").says(`^\{"version":1,"verdict":"fault","findings":\[\{"kind":"lost".*\}\n$`)
	r.run(1, "report a/b --html again.html --junit again.xml").says("FAULT - with this program, a power cut can lose acknowledged data on ext4")
	chart := regexp.MustCompile(`data-chart="[^"]+"`)
	if !bytes.Equal(chart.Find(r.read("again.html")), chart.Find(r.read("a/b/page.html"))) {
		t.Error("the evidence gives another chart than the sweep did")
	}
	r.junit("again.xml", "1 failed, 0 erred, 1 skipped")

	r.must(os.CopyFS(r.path("a/copy"), os.DirFS(r.path("a/b"))))
	r.run(2, "report a").says("more than one sweep of ext4")

	var result map[string]json.RawMessage
	r.must(json.Unmarshal(r.read("a/b/result.json"), &result))
	result["findings"], result["verdict"] = []byte("[]"), []byte(`"pass"`)
	edited, _ := json.Marshal(result)
	r.put("a/b/result.json", string(edited))
	r.run(2, "report a/b --junit again.xml").says("is damaged")
	r.junit("again.xml", "0 failed, 1 erred")

	r.run(0, "sweep ext4 --states 12 --allow lost --junit again.xml --html again.html", program...)
	r.junit("again.xml", "0 failed, 0 erred, 1 skipped")
	r.holds("again.html", `>Allowed<(?s:.*)lost \(permitted\)`)
}

func TestReportsOfAKilledSweep(t *testing.T) {
	r := newReporter(t)
	testrig.NeedMounts(t, "mkfs.ext4", "e2fsck")
	r.put("junit.xml", `<testsuites tests="1"/>`)
	s := r.command("sweep ext4 --junit junit.xml --html page.html --run", "touch "+r.path("begun")+"; sleep 600").begin()
	s.until("the program", func() bool { _, err := os.Stat(r.path("begun")); return err == nil || s.over() }).kill()
	r.junit("junit.xml", "0 failed, 1 erred")
	r.holds("page.html", `No answer(?s:.*)was killed`)
}

func TestReportsOfACampaign(t *testing.T) {
	r := newReporter(t)
	testrig.Need(t, "qemu-system-x86_64", "mkfs.ext4", "e2fsck")
	line := "cut vm ext4 --accel tcg --cuts 1 --max-delay 50ms --out out --html out/page.html --junit out/junit.xml --kernel"
	for range 2 { // the second finds its own reports in the folder, and nothing to do
		r.run(0, line, testrig.Kernel(t, "cloud"))
		r.junit("out/junit.xml", "0 failed, 0 erred, 0 skipped")
		r.holds("out/page.html", `No fault in 1 cut(?s:.*)0 lost of \d+(?s:.*)Linux \d(?s:.*)Every cycle`)
	}
	var result campaign.Result
	if r.must(json.Unmarshal(r.run(0, "report out --json").Bytes(), &result)); len(result.Cycles) != 1 {
		t.Errorf("the report has %d cycles", len(result.Cycles))
	}
	r.run(0, "report out").says("pass - no fault in 1 cut")
}

func TestNoReportOutlivesAFailure(t *testing.T) {
	r := newReporter(t)
	r.campaign("done", 1)
	r.campaign("half", 2)
	r.campaign("fifo", 1)
	r.must(os.Remove(r.path("fifo/cycles.jsonl")))
	r.must(syscall.Mkfifo(r.path("fifo/cycles.jsonl"), 0o666))
	r.put("other/notes.txt", "mine")
	for line, why := range map[string]string{
		"report half":              "has made 1 of its 2 cuts",
		"report missing":           "cannot read the evidence",
		"report other":             "holds neither",
		"report other/notes.txt":   "is not a folder",
		"report fifo":              "not a plain file",
		"sweep ext4 --states 0":    "--states must be",
		"sweep ext4 --states many": "invalid value",
		"sweep ext4 --mistyped":    "unknown flag",
		"cut vm nothing":           "nothing",
		"cut board --serial no-such-port --boot-timeout 50ms --dir /mnt --power-off true --power-on true": "no-such-port",
	} {
		r.run(0, "report done --html page.html --junit junit.xml")
		r.junit("junit.xml", "0 failed, 0 erred, 1 skipped")
		r.run(2, line+" --html page.html --junit=junit.xml").says(why)
		r.junit("junit.xml", "0 failed, 1 erred")
		r.holds("page.html", `>(No answer|Incomplete)<(?s:.*)`+why)
	}
	r.run(2, "sweep ext4 --states 0 --out new/out --html new/out/page.html")
	if _, err := os.Stat(r.path("new")); err == nil {
		t.Error("a command that did nothing left its --out in use")
	}
}

func TestReportPathsAreRefusedFirst(t *testing.T) {
	r := newReporter(t)
	r.put("disk.img", "precious")
	r.put("folder.html/file", "")
	r.must(os.Symlink("disk.img", r.path("link.html")))
	r.must(syscall.Mkfifo(r.path("pipe.xml"), 0o666))
	for flags, why := range map[string]string{
		"--html missing/page.html":           "cannot write --html missing/page.html: no such file",
		"--junit disk.img/junit.xml":         "cannot write --junit disk.img/junit.xml: not a directory",
		"--html disk.img":                    "is no report",
		"--html link.html":                   "not a plain file",
		"--html folder.html":                 "not a plain file",
		"--junit pipe.xml":                   "not a plain file",
		"--html= --states 1":                 "takes the name of a file",
		"--out out --html out":               "takes the name of a file",
		"--out out --html out/result.json":   "could take the place of evidence",
		"--html same.xml --junit ./same.xml": "the same file",
		"--out out --html out/" + strings.Repeat("x", 300) + ".html": "name too long",
	} {
		r.run(2, "sweep ext4 "+flags+" --run", "touch "+r.path("begun")).says(why)
	}
	left, _ := filepath.Glob(r.path("*"))
	if len(left) != 5 || string(r.read("disk.img")) != "precious" { // the four above, and same.xml
		t.Errorf("the folder holds %q", left)
	}
}

func TestAReportIsWholeOrAbsent(t *testing.T) {
	r := newReporter(t)
	testrig.Need(t, "root")
	testrig.PrivateMounts(t)
	small := testrig.Mount(t, "-t", "tmpfs", "-o", "size=48k", "tmpfs")
	r.campaign("done", 1)
	// The page that says "no answer" fits, and the real one does not fit beside it.
	r.run(2, "report done --junit junit.xml --html", filepath.Join(small, "page.html")).says("no space left")
	r.junit("junit.xml", "0 failed, 1 erred")
	if left, _ := os.ReadDir(small); len(left) > 0 {
		t.Errorf("it left %v", left)
	}

	s := r.command("report done --html page.html")
	s.Env = append(s.Env, "SUDO_UID=4242", "SUDO_GID=4242")
	s.begin().exits(0)
	if info, err := os.Stat(r.path("page.html")); err != nil || info.Sys().(*syscall.Stat_t).Uid != 4242 {
		t.Errorf("under sudo the page is not its user's: %v", err)
	}
}
