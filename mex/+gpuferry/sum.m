function total = sum(varargin)
    % SUM Add exported arrays, element by element.
    %   TOTAL = gpuferry.sum(KEYS) is A1 + A2 + ... for the exports in KEYS, which must have
    %   the same size and class. TOTAL is a gpuArray if any of them came from a GPU and this
    %   process has one. Trees are added leaf by leaf, and their text must be equal.
    %
    %   KEYS holds tickets and names: a cell array, string array, char matrix or Composite, or
    %   a nesting of these up to 32 deep. They are taken in column order, and a Composite, whose
    %   pool must be open, in the order of its workers. Whitespace around a key is ignored. An
    %   empty or missing key is an error, since a sum that lacks a part would look whole. A worker
    %   with no keys can return {}.
    %
    %   TOTAL = gpuferry.sum(KEYS, OPTION, VALUE, ...) takes 'Release', 'Timeout',
    %   'Location', 'Route' and 'Space', as gpuferry.importArray does, and 'Weights', 'Type',
    %   'At' and 'Size', as gpuferry.reduce does.
    %
    %   Example:
    %     keys = cell(1, 4);
    %     parfor k = 1:4
    %         keys{k} = gpuferry.exportArray(k * ones(3));
    %     end
    %     total = gpuferry.sum(keys, 'Release', true);
    %
    %   See also gpuferry.reduce, gpuferry.cat, gpuferry.importArray, gpuferry.newTotal.

    try
        [pending, total] = gpuferry.internal.gateway('sum', varargin{:});
        if pending
            total = gpuferry.internal.resume(pending, 'sum', varargin);
        end
    catch failure
        rethrow(gpuferry.internal.explainFailure(failure, 'sum', varargin));
    end
end
