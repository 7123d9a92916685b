package model

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// addExclusions reads GPTQModel's dynamic, which has other settings for the modules that match each expression. Only
// leaving them dense is supported, as Qwen's own 4-bit checkpoints do.
func (q quantisation) addExclusions(settings []byte) error {
	var f struct {
		Rules jsonObject `json:"dynamic"`
	}
	if json.Unmarshal(settings, &f) != nil {
		return refuseQuantisation("a dynamic that is no object")
	}
	for _, rule := range slices.Sorted(maps.Keys(f.Rules)) {
		var changes jsonObject
		expression, excludes := strings.CutPrefix(rule, "-:")
		if !excludes && json.Unmarshal(f.Rules[rule], &changes) == nil && len(changes) == 0 {
			continue
		}
		pattern, err := regexp.Compile("^(?:" + expression + ")")
		if err != nil || !excludes || q.int4 == nil {
			return refuseQuantisation("the rule %q of dynamic", rule)
		}
		q.int4.dense = append(q.int4.dense, pattern)
	}
	return nil
}
