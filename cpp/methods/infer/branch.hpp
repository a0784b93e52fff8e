// The branch of Firth's profile that leaves the mode.
//
// Some coefficients are held, and moved along a line through zero. The others stay at the local
// minimum that they were in. Where that minimum vanishes, they descend to the next, by steepest
// descent in the metric of the information. None of this depends on the coordinates.
#pragma once

#include "methods/infer/whitened_fit.hpp"

namespace shtarkov {

class Branch {
 public:
  // Starts at the mode. Several coefficients keep their ratios, and are on side +1 of zero.
  Branch(const Dataset& data, const WhitenedFit& mode, std::vector<int> coefficients);

  enum class Stop { at_zero, at_quantile, below_mode, failed };
  // Moves the held coefficients towards one `side` (+1 or -1), until the root of twice the rise
  // first reaches `quantile`, or, if `to_zero`, until they are zero.
  Stop follow(int side, double quantile, bool to_zero);

  double end() const { return end_; }  // the first coefficient at the last stop at a quantile
  double rise() const { return at_.profile.value - fit_->offset() - mode_.objective(); }
  Vector standardized() const { return fit_->rows.standardized(at_.profile.w); }

 private:
  // A point near the branch. Where the objective is convex, `profile` is one Newton step on.
  struct Point {
    Vector w, gradient, hessian, information;
    RowTermsAt rows;
    double held, value, condition;
    ProfilePoint profile;
    double least_curvature;       // of the free coefficients, over their information
    double decrease, correction;  // that the Newton step predicts, and its length
  };

  void use(const WhitenedFit& fit, bool at_zero);
  bool evaluate(Vector w, double held, Point& point);
  double try_point(Vector w, double held);
  void differentiate(Point& point, double length);
  double least_curvature(const Point& point);
  bool factor(const Point& point, double damping);
  void predict(double change, int side, double most_rise);
  void descend();
  Vector descent_step() const;
  void accept();
  double length_of(const Vector& move) const;

  const Dataset& data_;
  std::vector<int> coefficients_;
  const WhitenedFit& mode_;
  const WhitenedFit* fit_;
  std::unique_ptr<WhitenedFit> own_fit_;  // once the mode's coordinates no longer suit
  std::optional<FirthLoss> loss_;
  HeldForms forms_{{}};
  Vector direction_;  // the held part of w is `held` times this unit vector
  Vector flattest_;   // the direction of that least curvature
  Factor<double> factor_;
  Point at_{}, trial_{};
  double stride_, descent_stride_, damping_ = 1, end_ = NAN;
  bool is_descending_ = false;  // the minimum may have vanished
  int descents_ = 0;            // steps since the held coefficients last moved
  bool hessian_holds_ = true;   // the loss's is about that of `at_`, and has served well
};

}  // namespace shtarkov
