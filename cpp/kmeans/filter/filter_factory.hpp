// The distance filters for dense rows. `source`, and the objects that `config` refers to, must outlive the
// filter.
#pragma once

#include "kmeans/filter/filter_config.hpp"

namespace eigenmeans {

std::unique_ptr<DistanceFilter> make_float32_filter(const PanelLoader& source, const FilterConfig& config,
                                                    const Executor& executor);
std::unique_ptr<DistanceFilter> make_quantized_filter(const PanelLoader& source, const FilterConfig& config,
                                                      const Executor& executor);

}  // namespace eigenmeans
