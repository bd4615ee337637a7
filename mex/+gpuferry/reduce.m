function result = reduce(varargin)
    % REDUCE Combine exported arrays, element by element.
    %   RESULT = gpuferry.reduce(OPERATION, KEYS) combines the exports in KEYS from left to
    %   right. OPERATION is 'sum', 'prod', 'min', 'max', 'mean', 'nansum' or 'nanmean', or a
    %   handle of one of those names, or @plus or @times. KEYS is as for gpuferry.sum. The
    %   exports must have the same size and class. Integers saturate, and 'min' and 'max' omit
    %   NaN and refuse complex data. RESULT is a gpuArray if any export came from a GPU and
    %   this process has one.
    %
    %   Trees are combined leaf by leaf, and their text must be equal. OPERATION can then be a
    %   struct, cell or containers.Map of operations, each of which covers its whole branch.
    %   In a tree, the mean of integers is rounded to their own class, unless 'Type' is given.
    %
    %   RESULT = gpuferry.reduce(OPERATION, KEYS, OPTION, VALUE, ...) takes these options:
    %     'Weights'   For a sum or a mean, a weight for each key. None may be negative.
    %     'Type'      A wider class to work in and to return, such as 'double'.
    %     'At'        The exports are tiles of a larger array, and this has the indices of each
    %                 one's first element, a row for each key. Tiles may overlap: a mean
    %                 divides by what covers each element, and one that none covers is 0.
    %     'Size'      The size of that array. Default: just large enough.
    %   It also takes 'Release', 'Timeout', 'Location', 'Route' and 'Space', as
    %   gpuferry.importArray does.
    %
    %   A handle is never called. 'Weights' and 'At' may also be a cell array or Composite with
    %   each key's own. Real exports may join complex ones, and a complex result stays complex
    %   even if its imaginary parts are all zero. A sum of logicals is double, and their product
    %   is logical. Sparse arrays can't be combined. A map whose values change class comes back
    %   as a containers.Map of 'any', or as a dictionary of cells.
    %
    %   Example:
    %     keys = {gpuferry.exportArray([1 5 NaN]), gpuferry.exportArray([4 2 3])};
    %     peak = gpuferry.reduce('max', keys);  % [4 5 3]
    %     line = gpuferry.reduce('nanmean', keys, 'At', [1 1; 1 2], 'Release', true);
    %     keys = {gpuferry.exportArray(struct('grad', [1 2], 'worst', 7)), ...
    %             gpuferry.exportArray(struct('grad', [5 6], 'worst', 3))};
    %     step = gpuferry.reduce(struct('grad', 'mean', 'worst', @max), keys, ...
    %                            'Weights', [3 1], 'Release', true);  % grad [2 3], worst 7
    %
    %   See also gpuferry.sum, gpuferry.cat, gpuferry.importArray.

    try
        [pending, result] = gpuferry.internal.gateway('reduce', varargin{:});
        if pending
            result = gpuferry.internal.resume(pending, 'reduce', varargin);
        end
    catch failure
        rethrow(gpuferry.internal.explainFailure(failure, 'reduce', varargin));
    end
end
