// Estimates with profile likelihood intervals and likelihood ratio tests, with or without Firth's
// penalty. The columns must be independent. Coefficients are those of X as given, the intercept
// first. Whatever could not be found is NaN.
#pragma once

#include "data/dataset.hpp"

namespace shtarkov {

struct ProfileRequest {
  double quantile;             // an interval ends where the objective has risen quantile^2 / 2
  std::vector<int> intervals;  // the coefficients that need one
  std::vector<std::vector<int>>
      tests;  // the coefficients that each sets to zero; first, one for each interval
};

struct Profiles {
  std::vector<double> coef, standard_error;
  std::vector<double> standardized;  // the coefficients of the standardized columns
  double objective;                  // its least value; with the penalty, up to a constant
  std::vector<double> low, high;     // for each interval
  std::vector<double> statistics;    // for each test, twice the rise of the objective
};

// `start` is for the standardized columns, and is near the fit if that is known, or else near the
// maximum-likelihood fit; or it is null. Without the penalty, that fit must exist.
Profiles profile(const Dataset& data, bool penalized, const double* start,
                 const ProfileRequest& request, int threads);

// For separated data and no penalty, where the loss only tends to `infimum`. Each interval is of a
// coefficient that tends to infinity with the matching entry of `signs`. There are no estimates.
Profiles profile_separated(const Dataset& data, double infimum, const std::vector<int>& signs,
                           const ProfileRequest& request, int threads);

}  // namespace shtarkov
