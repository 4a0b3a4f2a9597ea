package filesystem

import (
	"fmt"
	"slices"
	"strings"
)

// refusals says why an option, or any value of one, cannot be used.
var refusals = func() map[string]string {
	all := make(map[string]string)
	for reason, options := range map[string][]string{
		"would let a damaged image stop the whole machine": {"errors=panic", "fatal_errors=panic"},
		"would keep the volume from being written or recovered": {
			"ro", "noload", "norecovery", "nologreplay", "disable_roll_forward", "rescue"},
		"would reach another device":           {"journal_path", "journal_dev", "logdev", "rtdev", "device"},
		"would not mount the image on its own": {"remount", "bind", "rbind", "move", "loop"},
	} {
		for _, option := range options {
			all[option] = reason
		}
	}
	return all
}()

// MountOptions returns the comma-separated options to mount with: the user's,
// after those of churn's own that they do not replace.
func (t *Type) MountOptions(user string) (string, error) {
	options := slices.Clone(t.mountOptions)
	for option := range strings.SplitSeq(user, ",") {
		if option = strings.TrimSpace(option); option == "" {
			continue
		}
		key, _, _ := strings.Cut(option, "=")
		for _, name := range []string{option, key} {
			if reason, refused := refusals[name]; refused {
				return "", fmt.Errorf("the mount option %q %s\nleave it out of --mount-options", option, reason)
			}
		}
		options = slices.DeleteFunc(options, func(o string) bool {
			return slices.Contains(t.mountOptions, o) && (o == option || strings.HasPrefix(o, key+"="))
		})
		options = append(options, option)
	}
	return strings.Join(options, ","), nil
}
