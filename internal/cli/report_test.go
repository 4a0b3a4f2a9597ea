package cli

import (
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/churn-project/churn/internal/build"
	"github.com/churn-project/churn/internal/campaign"
	"github.com/churn-project/churn/internal/inspect"
	"github.com/churn-project/churn/internal/scratch"
	"github.com/churn-project/churn/internal/sweep"
	"github.com/churn-project/churn/internal/verdict"
	"github.com/churn-project/churn/internal/verify"
	"github.com/churn-project/churn/internal/writer"
	"github.com/urfave/cli/v3"
)

type versioned struct {
	Version int `json:"version"`
}

// printed has the type of each object that a command prints, by its section in
// docs/json.md. The page's own links lead to those of the objects within.
var printed = map[string]reflect.Type{
	"error": reflect.TypeFor[failure](), "run": reflect.TypeFor[runStatus](), "status": reflect.TypeFor[status](),
	"verify": reflect.TypeFor[verify.Report](), "check": reflect.TypeFor[inspect.CheckReport](), "scrub": reflect.TypeFor[inspect.ScrubReport](),
	"sweep": reflect.TypeFor[sweep.Result](), "image": reflect.TypeFor[exported](), "campaign": reflect.TypeFor[campaign.Result](),
	"version": reflect.TypeFor[build.Info](),
	"tear": reflect.TypeFor[struct {
		versioned
		writer.Torn
	}](),
	"reset": reflect.TypeFor[struct {
		versioned
		scratch.Removal
	}](),
}

var (
	fieldRow = regexp.MustCompile("(?m)^\\| (`\\w+`(?:, `\\w+`)*) \\| ([^|]+) \\| [^|]+ \\|$")
	link     = regexp.MustCompile(`\]\(#([\w-]+)\)`)
	extends  = regexp.MustCompile(`The fields of a \[[\w ]+\]\(#([\w-]+)\)`)
)

// sections returns the documented type of each field in each section of a page.
func sections(page string) map[string]map[string]string {
	all := map[string]map[string]string{}
	for _, text := range strings.Split(strings.ReplaceAll(page, "\r\n", "\n"), "\n### ")[1:] {
		title, text, _ := strings.Cut(text, "\n")
		fields := map[string]string{}
		if m := extends.FindStringSubmatch(text); m != nil {
			maps.Copy(fields, all[m[1]])
		}
		for _, row := range fieldRow.FindAllStringSubmatch(text, -1) {
			for name := range strings.SplitSeq(row[1], ", ") {
				fields[strings.Trim(name, "`")] = row[2]
			}
		}
		all[strings.ReplaceAll(strings.ToLower(title), " ", "-")] = fields
	}
	return all
}

// disagreements holds a type against a section, and the types within it against theirs.
func disagreements(all map[string]map[string]string, section string, t reflect.Type) (found []string) {
	undone := maps.Clone(all[section])
	for _, f := range reflect.VisibleFields(t) {
		name, options, _ := strings.Cut(f.Tag.Get("json"), ",")
		if f.Anonymous && name == "" || !f.IsExported() || name == "-" {
			continue
		}
		said, listed := all[section][name]
		delete(undone, name)
		inner := f.Type
		for inner.Kind() == reflect.Pointer || inner.Kind() == reflect.Slice {
			inner = inner.Elem()
		}
		word := map[reflect.Kind]string{reflect.String: "string", reflect.Bool: "boolean", reflect.Map: "object", reflect.Struct: "]("}[inner.Kind()]
		if inner == reflect.TypeFor[time.Time]() {
			word = "string"
		} else if word == "" {
			word = "number"
		}
		switch {
		case !listed:
			found = append(found, section+" lacks "+name+" ("+f.Name+")")
		case !strings.Contains(said, word), strings.Contains(said, "optional") != (options != ""), strings.Contains(said, " list") != (f.Type.Kind() == reflect.Slice):
			found = append(found, section+" has the wrong type for "+name)
		case word == "](":
			found = append(found, disagreements(all, link.FindStringSubmatch(said)[1], inner)...)
		}
	}
	for name := range undone {
		found = append(found, section+" has "+name+", which is not printed")
	}
	return found
}

func jsonPage(t *testing.T) string {
	text, err := os.ReadFile("../../docs/json.md")
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestEveryJSONFieldIsDocumented(t *testing.T) {
	page := jsonPage(t)
	for section, object := range printed {
		for _, found := range disagreements(sections(page), section, object) {
			t.Errorf("docs/json.md: %s", found)
		}
	}
	Definition().Walk(func(c *cli.Command) error {
		if !c.Hidden && len(c.Commands) == 0 && !regexp.MustCompile("`churn (cut )?"+c.Name+"`").MatchString(page) {
			t.Errorf("docs/json.md does not say what %s prints", c.Name)
		}
		return nil
	})
	// A command may declare its object where it prints it.
	sources, _ := filepath.Glob("*.go")
	for _, source := range sources {
		text, _ := os.ReadFile(source)
		for _, tag := range regexp.MustCompile("`json:\"(\\w+)").FindAllStringSubmatch(string(text), -1) {
			if !strings.HasSuffix(source, "_test.go") && !strings.Contains(page, "`"+tag[1]+"`") {
				t.Errorf("docs/json.md lacks %s, from %s", tag[1], source)
			}
		}
	}
}

func TestAnUndocumentedFieldIsNoticed(t *testing.T) {
	all := sections(strings.Replace(jsonPage(t), "| `holds` |", "| `has` |", 1))
	got := disagreements(all, "finding", reflect.TypeFor[verdict.Finding]())
	if want := []string{"span lacks holds (Holds)", "span has has, which is not printed"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
