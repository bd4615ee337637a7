function [result, count] = collect(varargin)
    % COLLECT Take the value of a running total, and empty it.
    %   RESULT = gpuferry.collect(TOTAL, COUNT) returns the total of exactly COUNT additions.
    %   Fewer give gpuferry:timeout and more give gpuferry:mismatch, and the total then stays
    %   as it was. RESULT is a gpuArray if a gpuArray was added and this process has a GPU.
    %   The emptied total can be used again, for arrays of the same size and class.
    %   A total of trees gives a tree.
    %
    %   [RESULT, COUNT] = gpuferry.collect(TOTAL) takes the additions that are there, and
    %   counts them. There must be at least one. A COUNT of 0 or [] does the same.
    %
    %   If a process died in the middle of an addition, the error is gpuferry:peerLost.
    %   Release that total and start a new one.
    %
    %   ... = gpuferry.collect(..., OPTION, VALUE, ...) takes these options:
    %     'Timeout'   Seconds, or a duration, to wait for the additions, up to Inf.
    %                 Default: 0, which waits only for those under way.
    %     'Release'   If true, end the total once that succeeded. Default: false.
    %   It also takes 'Location', 'Route' and 'Space', as gpuferry.importArray does.
    %
    %   Example:
    %     total = gpuferry.newTotal('mean');
    %     gpuferry.accumulate(total, [1 2]);  % in any process
    %     gpuferry.accumulate(total, [3 6]);
    %     average = gpuferry.collect(total, 2, 'Timeout', 60, 'Release', true);  % [2 4]
    %
    %   See also gpuferry.newTotal, gpuferry.accumulate, gpuferry.list.

    try
        [pending, result, count] = gpuferry.internal.gateway('collect', varargin{:});
        if pending
            [result, count] = gpuferry.internal.resume(pending, 'collect', varargin);
        end
    catch failure
        rethrow(gpuferry.internal.explainFailure(failure, 'collect', varargin));
    end
end
