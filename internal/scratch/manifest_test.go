package scratch

import (
	"errors"
	"reflect"
	"testing"

	"github.com/churn-project/churn/internal/schedule"
	"github.com/churn-project/churn/internal/volume"
	"github.com/churn-project/churn/internal/volume/memdisk"
)

func saved(t testing.TB, m *Manifest) []byte {
	folder := memdisk.New(1).Root()
	if err := m.Save(folder); err != nil {
		t.Fatal(err)
	}
	text, err := volume.ReadFile(folder, ManifestName, 1<<20)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func sample() *Manifest {
	p, _ := schedule.Fit(4096, 1<<30)
	return &Manifest{Version: Version, ID: 0xabc, Lanes: [schedule.Lanes]Lane{{Used: true, Acked: 70}, {Used: true}}, Wide: &p, Witnesses: []string{`/a,"crc32":"b`}}
}

func TestEveryFlippedBitIsNoticed(t *testing.T) {
	text := saved(t, sample())
	if m, err := decode(text); err != nil || !reflect.DeepEqual(m, sample()) {
		t.Fatalf("%+v, %v", m, err)
	}
	for bit := range len(text) * 8 {
		text[bit/8] ^= 1 << (bit % 8)
		if _, err := decode(text); !errors.Is(err, ErrGarbled) && !errors.Is(err, ErrNewer) {
			t.Errorf("%s: %v", text, err)
		}
		text[bit/8] ^= 1 << (bit % 8)
	}
}

// The fuzzer's text gets a true checksum, so that it reaches the schedule.
func FuzzManifest(f *testing.F) {
	text := saved(f, sample())
	f.Add(text[:len(text)-len(seal(nil))])
	f.Fuzz(func(t *testing.T, body []byte) {
		m, err := decode(seal(body))
		if err != nil {
			return
		}
		for id, record := range m.Lanes {
			if record.Used {
				l := m.Params().Lane(schedule.ID(id))
				if l.State(min(record.Acked, l.Length)); l.Largest > schedule.MaxColdFile {
					t.Errorf("%s has files of %d bytes", l.ID, l.Largest)
				}
			}
		}
		if again, err := decode(saved(t, m)); err != nil || again.Lanes != m.Lanes || again.Run != m.Run || again.ID != m.ID {
			t.Errorf("%+v came back as %+v, %v", m, again, err)
		}
	})
}
