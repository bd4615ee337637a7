function result = cat(varargin)
    % CAT Concatenate exported arrays.
    %   RESULT = gpuferry.cat(DIM, KEYS) is cat(DIM, A1, A2, ...) for the exports in KEYS,
    %   which must have the same class. RESULT is a gpuArray if any of them came from a GPU
    %   and this process has one. KEYS is as for gpuferry.sum.
    %
    %   Trees are joined leaf by leaf, and their text must be equal.
    %
    %   RESULT = gpuferry.cat(DIM, KEYS, OPTION, VALUE, ...) takes 'Release', 'Timeout',
    %   'Location', 'Route' and 'Space', as gpuferry.importArray does.
    %
    %   Example:
    %     keys = {gpuferry.exportArray(eye(2)), gpuferry.exportArray(ones(2))};
    %     volume = gpuferry.cat(3, keys, 'Release', true);  % 2-by-2-by-2
    %
    %   See also gpuferry.sum, gpuferry.reduce, gpuferry.importArray.

    try
        [pending, result] = gpuferry.internal.gateway('cat', varargin{:});
        if pending
            result = gpuferry.internal.resume(pending, 'cat', varargin);
        end
    catch failure
        rethrow(gpuferry.internal.explainFailure(failure, 'cat', varargin));
    end
end
