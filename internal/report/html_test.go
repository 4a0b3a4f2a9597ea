// The browser's library is slow to compile, so it is not compiled for every target.

//go:build linux && (amd64 || arm64)

package report

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	cdplog "github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/churn-project/churn/internal/testrig"
	"github.com/churn-project/churn/internal/verdict"
)

// A visitor has a tab of Chromium. Whatever the page fetches, throws or is
// refused by its policy fails the test.
type visitor struct {
	*testing.T
	ctx context.Context

	mu         sync.Mutex
	complaints []string
}

func startChromium(t *testing.T) context.Context {
	testrig.Need(t, "chromium")
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath("chromium"), chromedp.DisableGPU, chromedp.WindowSize(1280, 1800),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	ctx, giveUp := context.WithTimeout(context.Background(), 5*time.Minute)
	t.Cleanup(giveUp)
	ctx, release := chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(release)
	ctx, _ = chromedp.NewContext(ctx)
	if err := chromedp.Do(ctx); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { chromedp.Cancel(ctx) })
	return ctx
}

func newVisitor(t *testing.T, browser context.Context) *visitor {
	ctx, closeTab := chromedp.NewContext(browser)
	v := &visitor{T: t, ctx: ctx}
	v.check(chromedp.Listen(ctx, func(event any) {
		v.mu.Lock()
		defer v.mu.Unlock()
		switch e := event.(type) {
		case *runtime.EventExceptionThrown:
			v.complaints = append(v.complaints, e.ExceptionDetails.Exception.Description)
		case *cdplog.EventEntryAdded:
			v.complaints = append(v.complaints, e.Entry.Text)
		case *network.EventRequestWillBeSent:
			if !strings.HasSuffix(e.Request.URL, "/report.html") {
				v.complaints = append(v.complaints, "fetched "+e.Request.URL)
			}
		}
	}))
	t.Cleanup(func() {
		closeTab()
		for _, complaint := range v.heard() {
			t.Error(complaint)
		}
	})
	return v
}

// heard returns the complaints so far, and forgets them.
func (v *visitor) heard() (complaints []string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	complaints, v.complaints = v.complaints, nil
	return complaints
}

func (v *visitor) check(err error) {
	if v.Helper(); err != nil {
		v.Fatal(err)
	}
}

func (v *visitor) load(text []byte, anchor string) {
	path := filepath.Join(v.TempDir(), "report.html")
	v.check(os.WriteFile(path, text, 0o644))
	v.check(chromedp.Do(v.ctx, chromedp.Navigate("file://"+path+anchor)))
}

// open returns once the charts are drawn.
func (v *visitor) open(d *Document, anchor string) {
	v.Helper()
	v.load(rendered(v, d.HTML), anchor)
	v.until(`!document.querySelector("figure[hidden]")`)
}

func (v *visitor) until(condition string) {
	v.Helper()
	for deadline := time.Now().Add(time.Minute); v.value(condition) != "true"; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			v.Fatalf("gave up waiting for %s", condition)
		}
	}
}

func (v *visitor) value(expression string) string {
	v.Helper()
	text, err := chromedp.Run(v.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	v.check(err)
	return text
}

// sees checks the visible text of all that a selector finds.
func (v *visitor) sees(selector, pattern string) {
	v.Helper()
	text := v.value(fmt.Sprintf(`[...document.querySelectorAll(%q)].filter(e => e.checkVisibility()).map(e => e.innerText).join(" | ").replace(/\s+/g, " ")`, selector))
	if !regexp.MustCompile(pattern).MatchString(text) {
		v.Errorf("%s shows %q, want %q", selector, text, pattern)
	}
}

func (v *visitor) press(keys ...string) {
	v.check(chromedp.Do(v.ctx, chromedp.KeyEvent(strings.Join(keys, ""))))
}

// tabTo reaches an element by the keyboard alone.
func (v *visitor) tabTo(selector string) {
	v.Helper()
	for range 30 {
		if v.press(kb.Tab); v.value(fmt.Sprintf(`document.activeElement.matches(%q)`, selector)) == "true" {
			return
		}
	}
	v.Fatalf("Tab does not reach %s", selector)
}

// painted returns an expression for whether some rows of the chart have one of the style's colours.
func painted(colour string, from, to int) string {
	return fmt.Sprintf(`(() => {
		const canvas = document.querySelector("canvas"), copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
		copy.drawImage(canvas, 0, 0);
		const want = parseInt(getComputedStyle(canvas).getPropertyValue("--%s").slice(1) + "ff", 16);
		const pixels = new DataView(copy.getImageData(118, %d, canvas.width - 118, %d).data.buffer);
		for (let i = 0; i < pixels.byteLength; i += 4) if (pixels.getUint32(i) === want) return true;
		return false;
	})()`, colour, from, to-from)
}

// The rows of a sweep's chart that show the disk, and those below that show verdicts.
const diskTop, diskBottom, chartBottom = 26, 246, 400

func smallSweep() *Document {
	torn := foundAt(30, verdict.Torn, false)
	for i, holds := range []verdict.Holds{verdict.New, verdict.Zeros, verdict.Old, verdict.Foreign, verdict.Missing} {
		torn.Map = verdict.Extend(torn.Map, int64(i)*4096, int64(i+1)*4096, holds)
	}
	lost := foundAt(10, verdict.Lost, false)
	lost.Dropped, lost.DroppedWrites = nil, 0
	r := madeUpSweep(40, 40, lost, torn, foundAt(20, verdict.Leak, true))
	r.Sweeps[0].NotChecked = []string{"the other shards"}
	return OfSweep(r)
}

func (v *visitor) seesTheAnswers() {
	v.Helper()
	v.sees("h1", `^FAULT A power cut can corrupt a file and lose acknowledged data on ext4\.$`)
	v.sees(".answers tbody td", `^Fault torn in 1 of 43 states \| Fault lost in 1 of 43 states \| Pass leak in 1 of 43 states, which is permitted$`)
	v.sees("#gaps", `the other shards`)
	v.sees("#tested", `kernel 6\.1\.0 .* command churn sweep ext4`)
}

func TestPage(t *testing.T) {
	browser := startChromium(t)
	for name, test := range map[string]func(*visitor){
		"by keyboard": pageByKeyboard, "by mouse": pageByMouse, "without a script": pageWithoutScript, "in the dark": pageInTheDark,
		"with hostile text": pageWithHostileText, "at scale": pageAtScale, "with little to draw": pageWithLittleToDraw,
	} {
		t.Run(name, func(t *testing.T) { test(newVisitor(t, browser)) })
	}
}

func pageByKeyboard(v *visitor) {
	v.open(smallSweep(), "")
	v.seesTheAnswers()
	v.tabTo(".plot")
	v.press(kb.Home, kb.ArrowRight, kb.ArrowRight, kb.ArrowRight, kb.ArrowRight)
	v.sees(".readout", `^Write 4: 4 KiB at byte 13,422,592, then 1 flush and 1 acknowledgement\. States cut here: 1 pass\.$`)
	v.press("nn") // past the leak, which is no fault
	v.sees(".readout", `^Write 30: .* 1 pass, 1 torn\. State 30-2 has a fault\.$`)
	v.press("n++", kb.PageUp, "0", kb.End, "pp")
	v.sees(".readout", `^Write 10: `)
	if v.value(painted("bad", diskTop, diskBottom)) != "false" {
		v.Error("a write is marked as dropped, and this finding drops none")
	}
	v.tabTo("nav a")
	v.press(kb.ArrowDown)
	v.sees("article", `^2 torn cfg is torn state 30-2 .* old, 4\.0 KiB new, 4\.0 KiB zeros, 4\.0 KiB foreign, 4\.0 KiB missing, .* 29 8,192 4\.0 KiB .* sudo churn replay evidence 30-2( Copy)?$`)
	v.until(painted("bad", diskTop, diskBottom))
	if fills := v.value(`new Set([...document.querySelectorAll(".chosen .map rect")].map(r => getComputedStyle(r).fill)).size`); fills != "5" {
		v.Errorf("the map has %s fills for its five contents", fills)
	}
	v.press(kb.Tab, kb.Enter)
	v.sees("article h3", `^3 leak \(permitted\) cfg is leak$`)
}

func pageByMouse(v *visitor) {
	v.open(smallSweep(), "#finding-0-3")
	v.sees("article h3", `^3 leak`)
	at := func(slot, slots, down float64) (x, y float64) {
		var width float64
		fmt.Sscan(v.value(`(r => [r.x, r.y, r.width].join(" "))(document.querySelector(".plot").getBoundingClientRect())`), &x, &y, &width)
		return x + 118 + (width-130)*slot/slots, y + down
	}
	v.check(chromedp.Do(v.ctx, chromedp.MouseClickXY(at(31, 41, 10))))
	v.sees("article h3", `^2 torn`)
	from, y := at(10.5, 41, 100)
	to, _ := at(29.5, 41, 100)
	v.check(chromedp.Do(v.ctx, chromedp.DragAndDropXY(from, y, to, y), chromedp.MouseClickXY(at(0.5, 20, 100))))
	v.sees(".readout", `^Write 10: `)
	v.check(chromedp.Do(v.ctx, chromedp.Click(`button[data-key="n"]`)))
	v.sees(".readout", `^Write 30: `)
}

func pageWithoutScript(v *visitor) {
	_, err := chromedp.Call(v.ctx, emulation.SetScriptExecutionDisabled, emulation.SetScriptExecutionDisabledParams{Value: true})
	v.check(err)
	v.load(rendered(v, smallSweep().HTML), "")
	v.seesTheAnswers()
	v.sees("article .replay", `evidence 10-2 \| .* evidence 30-2 \| .* evidence 20-2$`)
	v.sees("figure, button", `^$`)
}

// faintest is the lowest contrast of any visible text, as WCAG defines it.
const faintest = `(() => {
	const light = colour => colour.match(/[\d.]+/g).slice(0, 3).map(n => n / 255).map(n => n <= 0.04045 ? n / 12.92 : ((n + 0.055) / 1.055) ** 2.4)
		.reduce((sum, n, i) => sum + n * [0.2126, 0.7152, 0.0722][i], 0.05);
	const ground = e => (c => c === "rgba(0, 0, 0, 0)" ? ground(e.parentElement) : c)(getComputedStyle(e).backgroundColor);
	return Math.min(...[...document.querySelectorAll("body *")].filter(e => e.checkVisibility() && e.innerText).map(e => {
		const ratio = light(getComputedStyle(e).color) / light(ground(e));
		return Math.max(ratio, 1 / ratio);
	}));
})()`

func pageInTheDark(v *visitor) {
	v.open(smallSweep(), "#finding-0-2")
	var papers []string
	for _, scheme := range []string{"dark", "light"} {
		_, err := chromedp.Call(v.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}})
		v.check(err)
		v.until(painted("write", diskTop, diskBottom))
		if v.value(faintest+" >= 4.5") != "true" {
			v.Errorf("%s: some text has a contrast of %s", scheme, v.value(faintest))
		}
		papers = append(papers, v.value(`getComputedStyle(document.body).backgroundColor`))
	}
	if papers[0] == papers[1] {
		v.Errorf("the paper is %s in both schemes", papers[0])
	}
	v.check(chromedp.Do(v.ctx, chromedp.EmulateViewport(380, 800)))
	v.until(`document.documentElement.scrollWidth <= 380`)
}

func pageWithHostileText(v *visitor) {
	for _, d := range withText(hostile) {
		v.open(d, "")
		v.sees("article h3, .output", regexp.QuoteMeta(verdict.Name(hostile)))
		v.sees(".readout", regexp.QuoteMeta(`<img src=x onerror=`))
		if got := v.value(`[document.images.length, document.scripts.length, document.title === "run"]`); got != "0,1,false" {
			v.Errorf("images, scripts, and whether one ran: %s", got)
		}
	}
	for _, complaint := range v.heard() {
		v.Error(complaint)
	}
	// Should some text ever get through as markup, the policy is the second line.
	v.load(bytes.Replace(rendered(v, new(Document).HTML), []byte("<main>"), []byte(`<main><script>document.title="run"</script><img src="x">`), 1), "")
	if title, complaints := v.value("document.title"), v.heard(); title == "run" || !slices.ContainsFunc(complaints, regexp.MustCompile(`img-src`).MatchString) {
		v.Errorf("the policy let it be: %s, %q", title, complaints)
	}
}

// pageAtScale holds what keeps a page quick, its size and its number of
// elements, and logs the times.
func pageAtScale(v *visitor) {
	const zoomTime = `(() => { const began = performance.now(); document.querySelector('[data-key="0"]').click(); return Math.round(performance.now() - began); })()`
	for name, d := range atScale() {
		text := rendered(v, d.HTML)
		v.load(text, "")
		v.until(`!document.querySelector("figure[hidden]")`)
		v.Logf("%s: %d bytes, drawn after %s ms, and again in %s ms", name, len(text), v.value(`Math.round(performance.now())`), v.value(zoomTime))
		if len(text) > 8<<20 || v.value(`document.querySelectorAll("*").length < 12000`) != "true" {
			v.Errorf("%s: %d bytes, %s elements", name, len(text), v.value(`document.querySelectorAll("*").length`))
		}
		v.tabTo(".plot")
		if v.press(kb.End, "p"); name == "campaign" {
			v.sees(".readout", `^cycle 9996: FAULT - .* 2 operations LOST, the oldest acknowledged 2\.3s before the cut`)
			v.until(painted("bad", 46, 156))
		} else {
			v.sees(".readout", `^Write 777777: .* 1 lost\.`)
			v.until(painted("bad", diskBottom, chartBottom)) // one state in 100,000 still shows
		}
	}
}

func pageWithLittleToDraw(v *visitor) {
	none := madeUpSweep(0, 0, foundAt(0, verdict.Rejected, false))
	discards := madeUpSweep(4, 4)
	for i := range discards.Sweeps[0].Timeline.Writes {
		discards.Sweeps[0].Timeline.Writes[i].Discard = true
	}
	for want, d := range map[string]*Document{
		`^FAULT .* Before the first write\. .* 1 rejected`: OfSweep(none),
		`^Pass .* Before the first write\. No state`:       OfSweep(discards),
		`^Incomplete No fault in 1 cut.* cycle 1: pass`:    OfCampaign(madeUpCampaign(1, 2)),
		`^Incomplete No cut was counted`:                   OfCampaign(madeUpCampaign(0, 2)),
		`^No answer`:                                       new(Document),
	} {
		v.open(d, "")
		v.sees("h1, .readout", want)
	}
}
